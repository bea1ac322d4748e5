import pytest

from tests.support.commands import dp4sql, prose

SCHEMA = """
CREATE TABLE users (
    id int PRIMARY KEY, age int, city text, decade int GENERATED ALWAYS AS (age / 10) STORED
);
CREATE TABLE orders (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, amount float8);
CREATE INDEX ON orders (user_id);
CREATE TABLE old_orders () INHERITS (orders);
CREATE TABLE message (sender int REFERENCES users, recipient int REFERENCES users);
CREATE VIEW inner_view AS SELECT sum(amount) AS total FROM orders;
CREATE VIEW revenue AS SELECT total FROM inner_view;
CREATE VIEW cities AS SELECT city FROM users;
INSERT INTO users VALUES (1, 30, 'Oslo'), (2, 95, 'Hidden Town'), (3, NULL, NULL);
INSERT INTO orders VALUES (1, 1, 5), (2, 1, 'NaN');
CREATE ROLE check_reader LOGIN PASSWORD 'pw';
GRANT SELECT ON users, orders TO check_reader;
"""
POLICY = """\
version: 1
tables:
  users: {columns: {id: {}, age: {range: [0, 99]}, city: {}}}
  orders: {columns: {user_id: {}, amount: {}}, max_frequency: {user_id: 2}}
public: []
protect:
  people:
    entity: users
    budget: {epsilon: 1}
    labels: {users: {REP: [age]}, orders: DEL}
"""


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.create_database(SCHEMA)


@pytest.fixture
def check(database, tmp_path):
    def run(edits, *options, status=0, role=None):
        text = POLICY
        for old, new in edits.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "policy.yaml").write_text(text)
        url = database.url.replace("//postgres", f"//{role}:pw", 1) if role else database.url
        return prose(
            dp4sql("check", "--db", url, "--policy", tmp_path / "policy.yaml", *options, status=status).output
        )

    return run


def publishing(table, column):
    return {"public: []": f"  {table}: {{columns: [{column}]}}\npublic: [{table}]"}


def test_a_sound_policy_is_put_in_plain_words(check):
    report = check({}, "--strict", role="check_reader")
    assert "users: age in their row orders: the existence and content of their rows (at most 2)" in report
    assert "for free: users: the number of rows, and each one's id, city The names" in report


def test_a_false_frequency_is_a_fault(check):
    assert "with up to 2 rows" in check({"user_id: 2": "user_id: 1"}, status=1)


def test_data_outside_its_bounds_is_counted_but_not_shown(check):
    report = check(
        {"99": "90", "city: {}": "city: {values: [Oslo]}", "amount: {}": "amount: {range: [0, 9]}"}
    )
    for finding in (
        "age is outside its declared range",
        "city is outside its declared values",
        "amount is outside its declared range",
    ):
        assert f"{finding} in 1 row." in report
    assert "Hidden" not in report


def test_a_role_that_can_write_is_a_warning_which_strict_makes_fatal(check):
    assert "can write to orders, users" in check({}, "--strict", status=1)


def test_a_table_that_the_role_cannot_read_is_a_fault(check):
    assert "cannot read cities" in check(publishing("cities", "city"), role="check_reader", status=1)


def test_a_public_view_of_private_data_is_warned_of(check):
    warning = "revenue is public, in whole or part, but draws on the private orders.amount"
    assert warning in check(publishing("revenue", "total"))


@pytest.mark.parametrize(
    ("edits", "fault"),
    [
        (publishing("old_orders", "id"), "old_orders shares rows with orders by inheritance"),
        ({"city: {}": "decade: {}"}, "decade is generated from it and stays public"),
    ],
)
def test_a_public_copy_that_the_catalog_proves_is_refused(check, edits, fault):
    assert fault in check(edits, status=1)


def test_a_view_of_public_columns_is_not(check):
    assert "draws on" not in check(publishing("cities", "city"))


def test_what_blocks_capping_is_named_with_its_remedy(check):
    report = check(
        {
            "public: []": "  message: {columns: [sender]}",
            "orders: DEL": "orders: {REP: [user_id]}, message: DEL",
        }
    )
    assert "REP on orders.user_id lets rows change owner" in report
    assert "max_frequency is declared for message.sender, message.recipient" in report
    assert 'CREATE INDEX ON "public"."message" ("sender")' in report


def test_a_public_size_that_may_equal_a_private_one_is_warned_of(check):
    edits = {"user_id: 2": "user_id: 1", "{REP: [age]}, orders: DEL": "DEL, orders: {REP: [user_id]}"}
    assert "that tells the size of users" in check(edits, status=1)
