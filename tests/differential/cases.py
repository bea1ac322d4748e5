"""Titled SQL in fixture files. Blank lines separate the cases:

-- a title
-- refused: 42501          the query reveals individuals, so every route refuses it
-- inferred: 42501         nothing declared bounds it, so that route alone refuses it
-- unsupported: 0A000      it reveals nobody and is still refused: an expected failure, until it is answered
-- parameters: ["web", 1]  values for $1, $2, ...
SET TIME ZONE 'UTC';       any number of settings
SELECT ...;
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path(__file__).with_name("corpus")
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Case:
    title: str
    sql: str
    settings: tuple[str, ...] = ()
    parameters: tuple = ()
    refused: str | None = None
    inferred: str | None = None
    unsupported: str | None = None
    within: float = TOLERANCE

    def refusal(self, route):
        return self.refused or self.unsupported or (self.inferred if route == "inferred" else None)


def corpus():
    return [case for path in sorted(CORPUS.glob("*.sql")) for case in read_cases(path)]


def read_cases(path):
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        title, *lines = block.splitlines()
        marks = dict(re.findall(r"^-- (refused|inferred|unsupported|parameters): (.*)$", block, re.MULTILINE))
        yield Case(
            f"{path.stem}: {title.removeprefix('-- ')}",
            "\n".join(line for line in lines if not line.startswith(("--", "SET "))),
            tuple(line for line in lines if line.startswith("SET ")),
            tuple(json.loads(marks.get("parameters", "[]"))),
            marks.get("refused"),
            marks.get("inferred"),
            marks.get("unsupported"),
        )
