"""The engines other than PostgreSQL that the tests run on. DP4SQL_TEST_ENGINES lists them, with commas."""

import os
from pathlib import Path

import yaml

from tests.support.duckdb import in_duckdb
from tests.support.trino import in_trino, lower_names

# Each copies a PostgreSQL database. It yields a database with the true answers, and a `--db` and a policy.
COPIES = {"duckdb": in_duckdb, "trino": in_trino}


def chosen_engines():
    return [name for name in os.environ.get("DP4SQL_TEST_ENGINES", "duckdb").split(",") if name in COPIES]


def respelt(sql, engine):
    return lower_names(sql) if engine == "trino" else sql


def refused_on(engine):
    """The titles of the corpus's cases that PostgreSQL answers and this engine refuses."""
    return set(yaml.safe_load(Path(__file__).with_name("refused_elsewhere.yaml").read_text()).get(engine, ()))
