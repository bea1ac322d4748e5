import re

import pytest
import yaml

from tests.support.commands import dp4sql, prose

SCHEMA = r"""
CREATE SCHEMA "Sales";
CREATE TYPE tier AS ENUM ('NO', 'a, b', 'null', E'two\nlines: {}', '007');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN stars AS positive CHECK (VALUE <= 5);
CREATE TYPE pair AS (a int, b int);
CREATE TABLE country (id int PRIMARY KEY, parent_id int REFERENCES country);
CREATE TABLE users (
    id int PRIMARY KEY, country_id int REFERENCES country, invited_by int REFERENCES users, last_order int,
    tier tier, rating stars, odd pair, "a: #b" text,
    age int CHECK (age IS NULL OR (age >= 0 AND 120.5 > age)),
    plan varchar(9) CHECK (plan IN ('free', 'it''s paid')),
    size int CHECK (size = -1 OR size = 2),
    score numeric(4, 2) CHECK (score BETWEEN -1.5 AND 10),
    born date CHECK (born >= '1900-01-01' AND born < '2020-01-01'),
    either int CHECK (either < 0 OR either > 9),
    unless int CHECK (unless IS NOT NULL OR unless = 1),
    rounded numeric CHECK (rounded::int BETWEEN 1 AND 2),
    relative int CHECK (relative >= 0 AND relative <= age)
);
CREATE TABLE "Sales"."Order" (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, total int);
ALTER TABLE users ADD FOREIGN KEY (last_order) REFERENCES "Sales"."Order";
ALTER TABLE "Sales"."Order" ADD CHECK (total BETWEEN 0 AND 1) NOT VALID;
CREATE TABLE payment (
    user_id int NOT NULL REFERENCES users, order_id int NOT NULL REFERENCES "Sales"."Order"
);
CREATE TABLE gift (user_id int NOT NULL REFERENCES users, order_id int NOT NULL REFERENCES "Sales"."Order");
CREATE TABLE message (sender int NOT NULL REFERENCES users, recipient int NOT NULL REFERENCES users);
CREATE TABLE event (user_id int REFERENCES users, day int) PARTITION BY RANGE (day);
CREATE TABLE event_0 PARTITION OF event FOR VALUES FROM (0) TO (10);
CREATE TABLE payment_old (FOREIGN KEY (user_id) REFERENCES users) INHERITS (payment);
CREATE TABLE visits (id int, user_id bigint);
CREATE TABLE "new
line" (id int);
CREATE VIEW adults AS SELECT id AS user_id FROM users WHERE age >= 18;

INSERT INTO users (id, "a: #b") VALUES (1, 'a secret'), (2, 'a secret');
INSERT INTO "Sales"."Order" VALUES (1, 1, 0);
INSERT INTO payment VALUES (1, 1);
INSERT INTO gift VALUES (2, 1);
"""


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.create_database(SCHEMA).url


@pytest.fixture(scope="module")
def text(url):
    return dp4sql("init", "--db", url, "--entity", "users").stdout


@pytest.fixture(scope="module")
def draft(text):
    return yaml.load(text, yaml.BaseLoader)


def check(url, text, folder):
    (folder / "policy.yaml").write_text(text)
    return prose(dp4sql("check", "--db", url, "--policy", folder / "policy.yaml").stdout)


def test_owned_tables_are_deleted_and_nothing_is_public(url, text, draft, tmp_path):
    owned = ["users", "Sales.Order", "event", "gift", "message", "payment"]
    assert list(draft["tables"]) == owned
    assert draft["protect"]["users"]["labels"] == dict.fromkeys(owned, "DEL")
    assert "No row and no table size is public" in check(url, text, tmp_path)
    assert "secret" not in text


def test_bounds_come_from_enums_domains_and_validated_checks(draft):
    declared = {name: bounds for name, bounds in draft["tables"]["users"]["columns"].items() if bounds}
    assert declared == {
        "tier": {"values": ["NO", "a, b", "null", "two\nlines: {}", "007"]},
        "rating": {"range": ["1", "5"]},
        "age": {"range": ["0", "120"]},
        "plan": {"values": ["free", "it's paid"]},
        "size": {"values": ["-1", "2"]},
        "score": {"range": ["-1.5", "10"]},
        "born": {"range": ["1900-01-01", "2019-12-31"]},
    }
    assert draft["tables"]["Sales.Order"]["columns"]["total"] == {}


def test_cycles_are_broken_at_the_keys_that_lead_away_from_the_entity(draft):
    ignored = {name: table.get("not_owned_through") for name, table in draft["tables"].items()}
    assert sorted(ignored.pop("users")) == ["invited_by", "last_order"]
    assert not any(ignored.values())


def test_paths_are_declared_the_same_only_where_they_agree(draft):
    same = {name: table["same_owner"] for name, table in draft["tables"].items() if "same_owner" in table}
    assert same == {"payment": ["user_id", "order_id"]}


def test_a_table_with_no_keys_can_be_uncommented_with_its_guesses(url, text, tmp_path):
    block = re.search(r"  # visits:\n(  #  .*\n)+", text)[0]
    assert "foreign_keys: {user_id: users}" in block
    uncommented = re.sub(r"(?m)^  # ( *)(# )?", r"  \1", block)
    report = check(url, text.replace(block, uncommented) + "      visits: DEL\n", tmp_path)
    assert "visits: the existence" in report


def test_a_table_is_public_only_when_the_curator_names_it(url, tmp_path):
    text = dp4sql("init", "--db", url, "--entity", "users", "--public", "country").stdout
    assert "for free: country: the number of rows, and each one's id, parent_id The" in check(
        url, text, tmp_path
    )
    assert (
        "cannot be public"
        in dp4sql("init", "--db", url, "--entity", "users", "--public", "gift", status=1).stderr
    )


def test_an_entity_with_no_key_is_warned_of(url, tmp_path):
    text = dp4sql("init", "--db", url, "--entity", "visits").stdout
    assert "visits has no key" in check(url, text, tmp_path)


def test_an_unknown_entity_gets_the_nearest_name(url):
    assert 'Did you mean "Sales.Order"?' in dp4sql("init", "--db", url, "--entity", "order", status=1).stderr
