from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.policy.load import load_policy, parse_policy
from dp4sql_proxy.policy.model import Cost, Label
from dp4sql_proxy.policy.schema import ForeignKey, Key, Table, TableColumn, TableName
from dp4sql_proxy.policy.types import (
    BOOL,
    DATE,
    FLOAT4,
    INT2,
    INT4,
    INTERVAL,
    TEXT,
    TIMESTAMPTZ,
    UUID,
    SqlType,
)


def named(name):
    return TableName("public", name)


def table(name, *, keyed=True, **columns):
    """Each column is given by its type, or by the name of the table that it points at."""
    types = {"id": INT4} | {column: INT4 if isinstance(of, str) else of for column, of in columns.items()}
    return Table(
        named(name),
        {column: TableColumn(column, type, nullable=False) for column, type in types.items()},
        (Key(("id",), True, True),) if keyed else (),
        tuple(ForeignKey((c,), named(of), ("id",), True) for c, of in columns.items() if isinstance(of, str)),
    )


def schema(*tables):
    return {each.name: each for each in tables}


SHOP = schema(
    table("country", parent_id="country"),
    table("customer", country_id="country", city=TEXT),
    table("rental", customer_id="customer", days=INT4),
    table("payment", customer_id="customer", rental_id="rental", amount=INT4),
    table("note", rental_id="rental"),
    table("visit", keyed=False, who=INT4, page=TEXT),
    table("staff", manager_id="staff"),
)
POLICY = """\
version: 1
tables:
  country: {columns: [id]}
  customer:
    columns: {id: {}, city: {values: [Oslo, NO]}}
  rental:
    columns: [id, customer_id, days]
    max_frequency: {customer_id: 5}
  payment:
    columns: [id, amount]
    same_owner: [customer_id, rental_id]
public: [country]
protect:
  customers:
    entity: customer
    budget: {epsilon: 0.1, delta: 1e-6}
    labels:
      customer: DEL
      rental: {REP: [customer_id]}
      payment: DEL
"""


def edited(edits):
    text = POLICY
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new, 1)
    return text


def refusal(text, tables=SHOP):
    with pytest.raises(SetupError) as caught:
        parse_policy(text, tables, "p.yaml")
    assert caught.value.remedy
    return str(caught.value)


def test_a_policy_annotates_the_schema_with_exact_numbers():
    policy = parse_policy(POLICY, SHOP)
    (protection,) = policy.protections
    assert protection.budget == Cost(Fraction(1, 10), Fraction(1, 10**6))
    assert protection.label(named("rental")) == Label("REP", frozenset({"customer_id"}))
    assert [name.name for name in policy.tables] == ["country", "customer", "rental", "payment"]
    assert [column.name for column in policy.tables[named("customer")].exposed_columns] == ["id", "city"]
    assert policy.tables[named("rental")].max_frequency == {frozenset({"customer_id"}): 5}
    assert len(policy.tables[named("payment")].same_owner) == 2


@pytest.mark.parametrize(
    "content",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.encode("utf-16"),
        POLICY.replace("\n", "\r\n").encode(),
        POLICY.replace("DEL", "del").replace("REP", "rep").encode(),
        edited({"1e-6": "0.000001", "[country]": "public.country"}).encode(),
        edited(
            {"{id: {}, city": "{<<: &key {id: {}}, city", "{columns: [id]}": "{columns: {id: }}"}
        ).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "lower case", "other spellings", "merge"],
)
def test_the_same_policy_saved_differently_reads_the_same(content, tmp_path):
    (path := tmp_path / "p.yaml").write_bytes(content)
    assert load_policy(path, SHOP).fingerprint == parse_policy(POLICY, SHOP).fingerprint


@pytest.mark.parametrize(
    "edit", [{"Oslo": "Rome"}, {"customer_id: 5": "customer_id: 6"}, {"REP: [": "REP: [days, "}]
)
def test_the_fingerprint_follows_what_could_change_an_answer(edit):
    assert parse_policy(edited(edit), SHOP).fingerprint != parse_policy(POLICY, SHOP).fingerprint


VISITS = {"public:": "  visit: {columns: [page], foreign_keys: {who: customer}}\npublic:"}
NOTES = {"public: [country]": "  note: {columns: [id, rental_id]}\npublic: [country, note]"}
UNLINKED = {"[id, rental_id]}": "[id, rental_id], not_owned_through: [rental_id]}"}
REFUSED = {
    "unknown key": ({"max_frequency": "max_frequncy"}, 8, 'Did you mean "max_frequency"'),
    "repeated key": ({"  rental:\n": "  customer: {}\n  rental:\n"}, 6, "first stands on line 4"),
    "table spelt twice": ({"  rental:\n": "  public.customer: {}\n  rental:\n"}, 6, "customer is repeated"),
    "unknown table": ({"  rental:": "  Rentals:"}, 6, 'Did you mean "rental"'),
    "unknown column": ({"city:": "cty:"}, 5, 'Did you mean "city"'),
    "unknown REP column": ({"REP: [": "REP: [day, "}, 19, 'Did you mean "days"'),
    "unknown entity": ({"entity: customer": "entity: client"}, 15, 'no table "client"'),
    "unknown label": ({"payment: DEL": "payment: DELETE"}, 20, "is not a label"),
    "empty REP": ({"REP: [customer_id]": "REP: []"}, 19, "must list"),
    "no version": ({"version: 1": "#"}, 1, "version is missing"),
    "later version": ({"version: 1": "version: 2"}, 1, "version 2"),
    "no budget": ({"budget:": "#"}, 14, "budget is missing"),
    "negative budget": ({"0.1": "-1"}, 16, "above 0"),
    "endless budget": ({"0.1": ".inf"}, 16, "not a number"),
    "huge exponent": ({"0.1": "1e999999999"}, 16, "not a number"),
    "delta of one": ({"1e-6": "1"}, 16, "below 1"),
    "zero frequency": ({"customer_id: 5": "customer_id: 0"}, 8, "greater than or equal to 1"),
    "default above maximum": ({"public:": "queries: {default_epsilon: 6}\npublic:"}, 12, "out of order"),
    "tab": ({"  rental:": "\trental:"}, 6, r"line 6: '\trental:'"),
    "no-break space": ({"version: 1": "version:\xa01"}, 2, r"line 1: 'version:\xa01'"),
    "nameless protection": ({"  customers:": '  "":'}, 14, "needs a name"),
    "neither public nor private": ({"public: [country]": "#"}, 3, "neither in `public` nor"),
    "both public and private": ({"[country]": "[country, rental]"}, 12, "labels it REP"),
    "owned but unlabelled": ({"payment: DEL": "#"}, 17, "leaves payment unlabelled"),
    "hidden table on the path": (
        {"columns: [id, customer_id, days]": "#", "rental: {REP: [customer_id]}": "#"},
        17,
        "lies on the path",
    ),
    "labelled but not owned": ({"payment: DEL": "payment: DEL\n      country: DEL"}, 21, "does not own"),
    "public child of DEL": ({"REP: [customer_id]": "REP: [days]"}, 19, "{REP: [customer_id, days]}"),
    "public grandchild of DEL": (
        {**NOTES, "{REP: [customer_id]}": "DEL\n      note: PUB"},
        21,
        "note.rental_id stays public",
    ),
    "REP of a key in use": ({"REP: [": "REP: [id, "}, 19, "payment.rental_id points at"),
    "public path to the same owner": (
        {"customer: DEL": "customer: {REP: [city]}", "payment: DEL": "payment: {REP: [amount]}"},
        20,
        "the public customer_id leads there too",
    ),
    "same_owner of a plain column": (
        {"[customer_id, rental_id]": "[amount, rental_id]"},
        11,
        "not a foreign",
    ),
    "public pointer at DEL rows": (
        {**NOTES, **UNLINKED, "{REP: [customer_id]}": "DEL"},
        12,
        "is public, but",
    ),
    "cycle": (
        {"entity: customer": "entity: country", "customer: DEL": "customer: DEL\n      country: DEL"},
        3,
        "not_owned_through: [parent_id]",
    ),
    "key to a table without one": ({**VISITS, "who: customer": "who: visit"}, 12, "no primary key"),
    "unique on no column": ({**VISITS, "[page]": "[page], unique: [pag]"}, 12, 'Did you mean "page"'),
    "not_null on no column": ({**VISITS, "[page]": "[page], not_null: pag"}, 12, 'no column "pag"'),
    "key of another type": ({**VISITS, "who: customer": "page: customer"}, 12, "page is text"),
    "key of another width": ({**VISITS, "who: customer": '"id, who": customer'}, 12, "does not match"),
}


@pytest.mark.parametrize(("edits", "line", "words"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_refused_with_its_line_and_remedy(edits, line, words):
    message = refusal(edited(edits))
    assert message.startswith(f"p.yaml:{line}: ")
    assert words in message


def test_a_declared_unique_key_is_a_premise_unless_the_database_has_it():
    text = edited(
        {**VISITS, "[page]": '[page], unique: ["who, page", "page, who"]', "id: 5}": "id: 5}\n    unique: id"}
    )
    tables = parse_policy(text + "      visit: DEL\n", SHOP).tables
    assert tables[named("visit")].keys == (Key(("who", "page"), primary=False, enforced=False),)
    assert tables[named("rental")].keys == (Key(("id",), primary=True, enforced=True),)


def test_a_declared_foreign_key_gives_ownership_and_is_a_premise():
    policy = parse_policy(edited(VISITS) + "      visit: DEL\n", SHOP)
    assert policy.tables[named("visit")].foreign_keys == (
        ForeignKey(("who",), named("customer"), ("id",), enforced=False),
    )


def test_a_hidden_table_on_the_path_is_kept_but_not_exposed():
    policy = parse_policy(edited({"columns: [id, customer_id, days]": "#"}), SHOP)
    assert not policy.tables[named("rental")].exposed
    assert policy.tables[named("rental")].max_frequency


def test_not_owned_through_breaks_a_cycle():
    text = """
        version: 1
        tables: {staff: {columns: [id, manager_id], not_owned_through: [manager_id]}}
        protect: {p: {entity: staff, budget: {epsilon: 1}, labels: {staff: DEL}}}"""
    assert parse_policy(text, SHOP).tables[named("staff")].foreign_keys == ()


def test_a_public_pointer_at_a_hidden_table_below_deleted_rows_is_refused():
    text = """
        version: 1
        tables: {customer: {columns: [id]}, note: {columns: [rental_id], not_owned_through: [rental_id]}}
        public: [note]
        protect: {p: {entity: customer, budget: {epsilon: 1}, labels: {customer: DEL}}}"""
    assert "note.rental_id is public" in refusal(text)
    assert (
        named("rental")
        not in parse_policy(text.replace("columns: [rental_id]", "columns: [id]"), SHOP).tables
    )


def test_an_owning_key_of_a_type_known_only_as_text_is_refused():
    rental = SHOP[named("rental")]
    columns = {**rental.columns, "customer_id": TableColumn("customer_id", TEXT, False, as_text=True)}
    assert "type is not supported" in refusal(POLICY, SHOP | schema(replace(rental, columns=columns)))


def declare(type, declaration):
    text = f"version: 1\npublic: [t]\ntables:\n  t:\n    columns:\n      x: {{{declaration}}}"
    return text, schema(table("t", x=type))


MONEY = SqlType("numeric", (4, 2))
MOOD = SqlType("mood", schema="public", labels=("sad", "happy"))


@pytest.mark.parametrize(
    ("type", "declaration", "expected"),
    [
        (
            TEXT,
            "values: [NO, 007, 1.10, 12:30, on, 'null', null]",
            ("NO", "007", "1.10", "12:30", "on", "null"),
        ),
        (INT4, "values: [010, 10, 1e3]", (10, 1000)),
        (BOOL, "values: [NO, t]", (False, True)),
        (SqlType("bpchar", (2,)), "values: ['a ', a]", ("a",)),
        (FLOAT4, "values: [0.1, 0.100000001, 0, -0]", (Decimal("0.1"), 0)),
        (UUID, f"values: [{'A' * 32}]", ("aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa",)),
        (MONEY, "range: [0.10, 1000]", (Decimal("0.10"), Decimal("99.99"))),
        (INT2, "range: [-1e9, 1e9]", (-32768, 32767)),
        (DATE, "range: [1950-01-01, 2012-12-31]", (date(1950, 1, 1), date(2012, 12, 31))),
        (
            TIMESTAMPTZ,
            "range: [2020-01-01, 2020-06-01 02:00+02]",
            (datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 6, 1, tzinfo=UTC)),
        ),
        (
            SqlType("timestamp", (0,)),
            "range: [2020-01-01, 2020-12-31]",
            (datetime(2020, 1, 1), datetime(2020, 12, 31, 23, 59, 59)),
        ),
        (INTERVAL, "range: [0, 2 days 01:30]", (timedelta(), timedelta(days=2, minutes=90))),
    ],
)
def test_declared_values_are_read_as_the_column_type(type, declaration, expected):
    column = parse_policy(*declare(type, declaration)).tables[named("t")].columns["x"]
    assert (column.values or column.range) == expected


@pytest.mark.parametrize(
    ("type", "declaration", "words"),
    [
        (INT4, "values: [1.5]", "decimal places"),
        (INT2, "values: [40000]", "too large"),
        (MONEY, "values: [1.001]", "decimal places"),
        (MONEY, "range: [0, NaN]", "not a number"),
        (SqlType("varchar", (2,)), "values: [abc]", "too long"),
        (MOOD, "values: [hapy]", 'Did you mean "happy"'),
        (DATE, "range: [01/02/2024, 2025-01-01]", "such as 2024-12-31"),
        (INT4, "range: [5, 1]", "after its end"),
        (INT4, "range: [0, 1,000]", "at most 2 items"),
        (INT4, "range: [0, null]", "both its ends"),
        (TEXT, "range: [a, z]", "needs a number"),
        (INT4, "range: [0, 5], values: [6]", "outside the declared range"),
        (SqlType("jsonb"), "values: [a]", "cannot be declared"),
    ],
)
def test_a_value_that_the_column_cannot_hold_is_refused(type, declaration, words):
    message = refusal(*declare(type, declaration))
    assert message.startswith("p.yaml:6: ")
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "version is missing"),
        ("- a", "must be a mapping"),
        (b"version: 1\n# caf\xe9\n", "p.yaml:2: this is not text"),
        ("#" * (9 << 20), "larger than 8 MB"),
        ("[" * 99 + "]" * 99, "nested more than"),
        ("a: &a [*a]", "nested more than"),
        ("a: &a {<<: *a}", "cannot merge"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "500,000 parts",
        ),
    ],
    ids=["empty", "list", "latin-1", "long", "deep", "own alias", "own merge", "alias bomb"],
)
def test_a_file_that_is_no_policy_is_refused(text, words):
    assert words in refusal(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.yaml: No such file"):
        load_policy(tmp_path / "absent.yaml", SHOP)


def test_a_primary_key_can_be_declared_on_a_unique_constraint():
    tables = SHOP | schema(replace(SHOP[named("customer")], keys=(Key(("id",), False, True),)))
    text = edited({**VISITS, "NO]}}": "NO]}}\n    primary_key: id"}) + "      visit: DEL\n"
    assert parse_policy(text, tables).tables[named("customer")].keys == (Key(("id",), True, True),)


@pytest.mark.parametrize("declaration", ["unique: [page]", "primary_key: page", "max_frequency: {page: 2}"])
def test_a_key_needs_a_type_with_equality(declaration):
    tables = SHOP | schema(table("visit", keyed=False, who=INT4, page=SqlType("json")))
    assert "p.yaml:12: page is json" in refusal(
        edited({**VISITS, "[page]": f"[page], {declaration}"}), tables
    )
