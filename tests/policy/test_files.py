"""The policies that ship with the project."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from dp4sql_proxy import demo
from tests.support.commands import dp4sql, prose

ROOT = Path(__file__).parents[2]
POLICIES = sorted((ROOT / "policies").glob("*.yaml"))


@pytest.fixture(scope="module")
def databases(postgres):
    return {
        "university": postgres.create_database(demo.university_sql(students=1000)),
        "tpch": postgres.create_database((ROOT / "benchmarks/tpch/schema.sql").read_text()),
    }


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(json.loads(dp4sql("schema").stdout))


@pytest.mark.parametrize("path", POLICIES, ids=lambda path: path.stem)
def test_each_policy_fits_its_database(path, databases):
    url = databases[path.stem.partition("-")[0]].url
    assert "outside its declared" not in prose(dp4sql("check", "--db", url, "--policy", path).stdout)


def test_the_json_schema_accepts_each_policy(validator):
    for path in [*POLICIES, demo.POLICY]:
        validator.validate(json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str)))


@pytest.mark.parametrize(
    ("old", "new"), [("DEL", "GONE"), ("max_frequency", "most"), ("epsilon: 20", "epsilon: 0")]
)
def test_the_json_schema_rejects_a_mistake(old, new, validator):
    assert not validator.is_valid(yaml.safe_load(demo.POLICY.read_text().replace(old, new)))
