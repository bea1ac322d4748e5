import json
from pathlib import Path

from tests.clients.programs import require, run
from tests.server.town import ENDLESS, PASSWORD, READINGS, certificate

HERE = Path(__file__).parent
JAR = Path("/usr/share/java/postgresql.jar")
NODE_MODULES = HERE.parents[1] / ".venv/node/node_modules"


def test_pgjdbc(town):
    require(JAR.exists(), "pgjdbc")
    url = f"jdbc:postgresql://127.0.0.1:{town.port}/town?sslmode=verify-ca&sslrootcert={certificate()[0]}"
    done = run("java", "-XX:TieredStopAtLevel=1", "-cp", JAR, HERE / "Jdbc.java", url, PASSWORD, ENDLESS)
    assert done.stdout.splitlines() == [
        "tables [district, person, reading]",
        "columns [id, name, age, born, feel, district_id]",
        "references [district]",
        "valid true",
        "type int8",
        *["counts [200, 200, 200]"] * 7,
        "notice true",
        "nullable 0",
        f"sum {READINGS * (READINGS + 1) // 2}",
        *("error 42501", "error 25006", "error 57014"),
    ]


def test_node_postgres(town):
    require((NODE_MODULES / "pg-cursor").exists(), "node-postgres")
    url = f"{town.url()}?sslmode=verify-full&sslrootcert={certificate()[0]}"
    seen = json.loads(run("node", HERE / "node.js", url, env={"NODE_PATH": str(NODE_MODULES)}).stdout)
    assert seen == {"notices": 2, "counts": [200, 200], "error": "42501", "pages": [10_000, 10_000, 5000]}
