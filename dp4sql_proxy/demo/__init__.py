"""A sample university: its schema, generated rows and a policy."""

from pathlib import Path

FOLDER = Path(__file__).parent
POLICY = FOLDER / "policy.yaml"


def university_sql(students: int = 4000) -> str:
    """A script that creates and fills the tables. Students are numbered from 1."""
    schema, data = ((FOLDER / name).read_text(encoding="utf-8") for name in ("schema.sql", "data.sql"))
    return f"SET university.students = {students:d};\n{schema}\n{data}"
