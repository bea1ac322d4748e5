"""A sample university: its schema, generated rows and a policy."""

from pathlib import Path

FOLDER = Path(__file__).parent
POLICY = FOLDER / "policy.yaml"

SUGGESTIONS = {
    "Who studies what is private, so this is noisy:": (
        "SELECT major, count(*) FROM student GROUP BY 1 ORDER BY 1;"
    ),
    "Joins and means work too:": (
        "SELECT major, round(avg(grade), 1) FROM student s JOIN enrollment e ON student_id = s.id GROUP BY 1;"
    ),
    "Reviews are public, so this is exact and free:": (
        "SELECT review, count(*) FROM enrollment GROUP BY 1 ORDER BY 1;"
    ),
    "What a query would cost, and why:": "EXPLAIN SELECT avg(salary) FROM faculty;",
    "What is left to spend:": "SELECT * FROM dp4sql.budget;",
    "This is refused:": "SELECT * FROM student;",
}


def welcome(proxy_url: str, database_url: str) -> str:
    queries = "\n".join(f"  -- {remark}\n  {sql}" for remark, sql in SUGGESTIONS.items())
    return (
        f"dp4sql is serving a sample university. In another terminal, run:\n\n  psql {proxy_url}\n\n"
        f"Then try:\n\n{queries}\n\n"
        f"The policy is {POLICY}\nThe true data is at {database_url}\n"
        "Ctrl-C stops the demo and removes its data."
    )


def university_sql(students: int = 4000) -> str:
    """A script that creates and fills the tables. Students are numbered from 1."""
    schema, data = ((FOLDER / name).read_text(encoding="utf-8") for name in ("schema.sql", "data.sql"))
    return f"SET university.students = {students:d};\n{schema}\n{data}"
