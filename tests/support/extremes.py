"""A database of ordinary and extreme values of each type, and IR expressions run over them."""

import functools

from dp4sql_proxy.algebra.ir import Column
from dp4sql_proxy.algebra.scalar_printing import print_expr, print_type
from dp4sql_proxy.algebra.signatures import plain
from dp4sql_proxy.algebra.walk import in_order, reads
from dp4sql_proxy.policy.types import SqlType
from tests.support.postgres import create_database

MOOD = SqlType("Mood", schema="public", labels=("sad", "it's ok"))
_TYPES = {"enum": MOOD, "array": SqlType("_text")}


def _integers(bits):
    top = 2**bits
    return [
        str(n) for n in (-top, -top + 1, top - 1, top // 2, -top // 2, 2 ** (bits // 2 + 1), 60, 31, 24, 13)
    ]


def _stamps(zone):
    edges = ["4714-11-24 00:00:00{} BC", "4714-12-31 00:00:00{} BC", "294276-12-31 23:59:59.999999{}"]
    edges += ["1000-01-02 00:00:00{} BC", "19999-12-31 00:00:00{}", "290001-01-01 00:00:00{}"]
    return [edge.format(zone) for edge in edges] + ["infinity", "-infinity"]


_SMALL = ["0", "1", "-1", "2", "7", "-12", "29"]
_FRACTIONS = [*_SMALL, "0.5", "-2.5", "19.99", "0.001"]
_SPECIAL = ["NaN", "Infinity", "-Infinity"]
_DAYS = ["2024-02-29", "1970-01-01", "0001-01-01", "9999-12-31"]
_TIMES = [*_DAYS, "2021-03-14 02:30:00", "1999-12-31 23:59:59.999999"]
_WORDS = [
    "",
    "a",
    "Hello, World",
    " pad ",
    "é漢🙂",
    "a%b_",
    "it's",
    "l",
    "12",
    " -7 ",
    "1.50",
    "1e3",
    "t",
    "sad",
]
_WORDS += ["2024-02-29", "2023-02-29", "2020-01-02 03:04:05", "1 day 02:00:00", "10:30"]
_WORDS += ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]
_BAD_WORDS = ["\\", "a\\", "\\\\\\", "(", "%" * 999, "%a" * 3000, "a" * 70_000, "ß" * 40, "9" * 30, "9" * 400]
_BAD_WORDS += [
    "1e999",
    "1e-999",
    "1e99999",
    "-2147483649",
    "NaN",
    "-Infinity",
    "infinity",
    "٣",
    "1\n",
    "1\xa0",
]
_BAD_WORDS += ["0000-01-01", "1900-02-29", "2020-13-01", "2020-04-31", "9999-12-31 23:59:59.999999999-15:59"]
_BAD_WORDS += ["24:00:01", "999 years 9999 mons 9999 weeks 999999 days 9999999:59:59", "1 day 1 day", "."]
_DOCUMENTS = [
    '{"a": 1, "l": {"a": [1, "x"]}}',
    "[1, 2, [3]]",
    "12.5",
    "true",
    "null",
    '"a"',
    '{"a": "\\ud83d\\ude42"}',
]
_BAD_DOCUMENTS = ["1e400", "1e-400", "99999999999999999999", "[" * 500 + "]" * 500]

# For each type: the values on which a guard must change nothing, and those on which it must only not raise.
VALUES = {
    "int2": (_SMALL, _integers(15)),
    "int4": ([*_SMALL, "400"], [*_integers(31), "2024", "19999", "1264799", "-1264799"]),
    "int8": ([*_SMALL, "400"], _integers(63)),
    "numeric": (
        _FRACTIONS,
        [*_SPECIAL, "9" * 131072, "-" + "9" * 131072, "1e-16383", "-1e-50", "0." + "3" * 16383,
         "9e199", "1e-200", "1." + "0" * 39 + "1", "2147483647.5", "-32768.5",
         "699.9", "999999999", "1e309", "3.5e38"],
    ),
    "float4": (_FRACTIONS,
        [*_SPECIAL, "-0", "3.4028235e38", "-3.4028235e38", "1e-45", "1e-30", "2147483648"]),
    "float8": (
        _FRACTIONS,
        [*_SPECIAL, "-0", "1.7976931348623157e308", "-1.7976931348623157e308", "5e-324", "-5e-324", "1e-200",
         "9e149", "1e-149", "1.0000000000000002", "9223372036854775808", "2147483647.5", "699.9", "-745.2",
         "999999999", "59.9999999", "4.9e11", "1e-46", "2e154", "1e-165"],
    ),
    "date": (_DAYS,
        ["4714-11-24 BC", "5874897-12-31", "294277-01-01", "1000-01-02 BC", "infinity", "-infinity"]),
    "timestamp": (_TIMES, _stamps("")),
    "timestamptz": (_TIMES, _stamps("+00")),
    "time": (["00:00", "13:14:15.5"], ["24:00", "23:59:59.999999"]),
    "timetz": (["13:14:15+02"], ["24:00-15:59"]),
    "interval": (
        ["0", "1 day", "-36 hours", "1 mon -2 days 00:00:01.5", "45 days"],
        ["2147483647 mons", "-2147483648 mons", "2147483647 days", "-2147483648 days", "2147483647 hours",
         "-2147483647 hours", "71582788 mons -2147483640 days", "3399 years", "-3399 years", "99999 years",
         "0.000001 seconds"],
    ),
    "text": (_WORDS, _BAD_WORDS),
    "varchar": (_WORDS, _BAD_WORDS),
    "bpchar": (_WORDS, _BAD_WORDS),
    "name": (["a"], []),
    "char": (["a"], []),
    "bytea": (["\\x00ff"], []),
    "bool": (["true", "false"], []),
    "uuid": ([_WORDS[-1]], []),
    "json": (_DOCUMENTS,
        [*_BAD_DOCUMENTS, "1e999999", '{"a": "\\u0000"}', '["\\ud83d"]', '{"\\\\\\ude42": 1}']),
    "jsonb": (_DOCUMENTS, _BAD_DOCUMENTS),
    "array": (["{}", "{a}", "{l,a,0}"], ["{NULL}", "{{a,b},{c,d}}", "[-5:-4]={-2147483648,99999999999}"]),
    "enum": (list(MOOD.labels), []),
    "inet": (["10.0.0.1", "10.0.0.0/8", "::1"], []),
    "cidr": (["10.0.0.0/8"], []),
    "macaddr": (["08:00:2b:01:02:03"], []),
    "money": (["12.34"], ["-92233720368547758.08"]),
    "oid": (["1"], ["4294967295"]),
}  # fmt: skip


def type_of(kind):
    return _TYPES.get(kind) or SqlType(kind)


def column(kind):
    return Column(kind, type_of(kind))


@functools.cache
def connection():
    database = create_database("""CREATE TYPE "Mood" AS ENUM ('sad', 'it''s ok')""")
    session = database.connect(prepare_threshold=None)
    session.execute("SET jit = off; SET TIME ZONE 'America/New_York'")
    if session.info.server_version >= 170000:
        VALUES["interval"][1].extend(["infinity", "-infinity", "2562047788 hours"])
    for kind, (ordinary, extreme) in VALUES.items():
        type = print_type(type_of(kind))
        session.execute(
            f"CREATE TABLE {kind}_values AS SELECT id::int - 1 AS id, v::{type} AS v, id <= %s AS ordinary"
            " FROM unnest(%s::text[]) WITH ORDINALITY u (v, id)",
            (len(ordinary) + 1, [None, *ordinary, *extreme]),
        )
    return session


def sql(expr):
    return print_expr(expr, lambda column: f"t{column.id}.v")


def rows_for(expr, ordinary=False, most=1500):
    """A FROM clause with every combination of the columns' values, or a fixed sample of that many."""
    connection()
    columns = in_order(reads(expr))
    counts = [1 + len(VALUES[c.name][0]) + (0 if ordinary else len(VALUES[c.name][1])) for c in columns]
    combinations, joins = 1, []
    for count in counts:
        combinations *= count
    place = 1
    for index, (c, count) in enumerate(zip(columns, counts, strict=True)):
        pick = f"g / {place}" if combinations <= most else f"abs(hashint4(8 * g + {index}))"
        joins.append(f"JOIN {c.name}_values t{c.id} ON t{c.id}.id = {pick} % {count}")
        place *= count
    return f"generate_series(0, {min(combinations, most) - 1}) g {' '.join(joins)}"


def differences(original, guarded, *, ordinary=True):
    """The rows on which `guarded` is not PostgreSQL's own result, taking an error as NULL."""
    session, columns = connection(), in_order(reads(original))
    parameters = ", ".join(f"c{c.id} {print_type(plain(c.type))}" for c in columns)
    body = print_expr(original, lambda c: f"c{c.id}")
    session.execute(
        f"DROP FUNCTION IF EXISTS attempt; CREATE FUNCTION attempt({parameters})"
        " RETURNS text LANGUAGE plpgsql AS"
        f" $body$ BEGIN RETURN ({body})::text; EXCEPTION WHEN data_exception THEN RETURN NULL; END $body$"
    )
    arguments = [sql(c) for c in columns]
    shown = "".join(f"left({argument}::text, 50), " for argument in arguments)
    return session.execute(
        f"SELECT * FROM (SELECT {shown} attempt({', '.join(arguments)}) AS expected,"
        f" ({sql(guarded)})::text AS got"
        f" FROM {rows_for(original, ordinary)} OFFSET 0) r WHERE expected IS DISTINCT FROM got"
    ).fetchall()
