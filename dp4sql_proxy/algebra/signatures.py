"""The result types of the calls that we know, by the exact types of their arguments.

The deparser has made every coercion explicit, so there are no overloads to resolve. A row of a table is
(names, arguments, result). `a|b` is either type, `same` is the first argument's type, and `wider` is the
wider of two. `planner.guards` lists the same rows, each with its guard.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from dp4sql_proxy.algebra.ir import Call, Expr
from dp4sql_proxy.policy.types import BOOL, TEXT, UNKNOWN, SqlType

T = TypeVar("T")
Signature = tuple[str, tuple[str, ...]]

INTEGER = "int2|int4|int8"
FLOAT = "float4|float8"
NUMBER = f"{INTEGER}|{FLOAT}|numeric"
STAMP = "timestamp|timestamptz"
MOMENT = f"date|{STAMP}"
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}  # NOT (a < b) is a >= b
LIKES = "~~ !~~ ~~* !~~*"
MATCHES = "~ !~ ~* !~*"
RECORD = SqlType("record")
# Call(NTH, (array, n)) is the nth element that unnest gives, whatever the array's dimensions and subscripts.
NTH = "nth element"


def table(*rows: tuple[str, str, T]) -> dict[Signature, T]:
    return {
        (name, kinds): entry
        for names, arguments, entry in rows
        for name in names.split()
        for kinds in itertools.product(*(argument.split("|") for argument in arguments.split()))
    }


SIGNATURES = table(
    # Numbers
    ("+ - * / %", f"{INTEGER} {INTEGER}", "wider"),
    ("+ - * /", f"{FLOAT} {FLOAT}", "wider"),
    ("+ - * / % mod div ^ power pow log", "numeric numeric", "numeric"),
    ("+ - @ abs", NUMBER, "same"),
    *(("mod & | #", f"{kind} {kind}", "same") for kind in INTEGER.split("|")),
    ("<< >>", f"{INTEGER} int4", "same"),
    ("~", INTEGER, "same"),
    ("round trunc floor ceil ceiling sign sqrt ln log log10 exp", "numeric|float8", "same"),
    ("round trunc", "numeric int4", "numeric"),
    ("trim_scale", "numeric", "numeric"),
    ("^ power pow atan2", "float8 float8", "float8"),
    ("|/ ||/ cbrt sin cos tan asin acos atan radians degrees", "float8", "float8"),
    ("pi", "", "float8"),
    ("width_bucket", "numeric numeric numeric int4", "int4"),
    ("width_bucket", "float8 float8 float8 int4", "int4"),
    ("width_bucket", f"{NUMBER}|{MOMENT} array", "int4"),
    # Dates and times
    ("+ -", "date int4", "date"),
    ("+", "int4 date", "date"),
    ("-", "date date", "int4"),
    ("+ -", "date|timestamp interval", "timestamp"),
    ("+", "interval date|timestamp", "timestamp"),
    ("+ -", "timestamptz interval", "timestamptz"),
    ("+", "interval timestamptz", "timestamptz"),
    ("+", "date time", "timestamp"),
    ("+ -", "time interval", "time"),
    ("-", "time time", "interval"),
    ("- age", "timestamp timestamp", "interval"),
    ("- age", "timestamptz timestamptz", "interval"),
    ("+ -", "interval interval", "interval"),
    ("- justify_days justify_hours justify_interval", "interval", "interval"),
    ("* /", "interval float8", "interval"),
    ("*", "float8 interval", "interval"),
    ("extract", f"text {MOMENT}|time|interval", "numeric"),
    ("date_part", f"text {MOMENT}|time|interval", "float8"),
    ("date_trunc", "text timestamp", "timestamp"),
    ("date_trunc", "text timestamptz", "timestamptz"),
    ("date_trunc", "text timestamptz text", "timestamptz"),
    ("date_trunc", "text interval", "interval"),
    ("date_bin", "interval timestamp timestamp", "timestamp"),
    ("date_bin", "interval timestamptz timestamptz", "timestamptz"),
    ("timezone", "text|interval timestamp", "timestamptz"),
    ("timezone", "text|interval timestamptz", "timestamp"),
    ("isfinite", f"{MOMENT}|interval", "bool"),
    ("overlaps", "timestamp timestamp timestamp timestamp", "bool"),
    ("overlaps", "timestamptz timestamptz timestamptz timestamptz", "bool"),
    ("make_date", "int4 int4 int4", "date"),
    ("make_time", "int4 int4 float8", "time"),
    ("make_timestamp", "int4 int4 int4 int4 int4 float8", "timestamp"),
    ("make_interval", "int4 int4 int4 int4 int4 int4 float8", "interval"),
    ("to_timestamp", "float8", "timestamptz"),
    ("to_timestamp", "text text", "timestamptz"),
    ("to_date", "text text", "date"),
    ("to_char", f"{STAMP}|interval|int4|int8|{FLOAT}|numeric text", "text"),
    # Text
    ("length char_length character_length octet_length", "text|bpchar", "int4"),
    ("length octet_length", "bytea", "int4"),
    ("ascii hashtext", "text", "int4"),
    ("lower upper initcap reverse md5 btrim ltrim rtrim similar_to_escape", "text", "text"),
    ("|| btrim ltrim rtrim substring like_escape", "text text", "text"),
    ("left right substr substring lpad rpad", "text int4", "text"),
    ("substr substring", "text int4 int4", "text"),
    ("lpad rpad", "text int4 text", "text"),
    ("split_part", "text text int4", "text"),
    ("replace translate regexp_replace", "text text text", "text"),
    ("regexp_replace", "text text text text", "text"),
    ("position strpos", "text text", "int4"),
    ("starts_with ^@", "text text", "bool"),
    (f"{LIKES} {MATCHES}", "text|bpchar text", "bool"),
    # JSON, arrays, ranges and addresses
    ("->", "json|jsonb text|int4", "same"),
    ("->>", "json|jsonb text|int4", "text"),
    ("#>", "json|jsonb array", "same"),
    ("#>>", "json|jsonb array", "text"),
    ("?", "jsonb text", "bool"),
    ("?| ?&", "jsonb array", "bool"),
    ("@> <@", "jsonb jsonb", "bool"),
    ("jsonb_typeof", "jsonb", "text"),
    ("jsonb_array_length", "jsonb", "int4"),
    ("json_typeof", "json", "text"),
    ("json_array_length", "json", "int4"),
    ("@> <@ &&", "array array", "bool"),
    ("cardinality", "array", "int4"),
    ("array_length", "array int4", "int4"),
    ("array_to_string", "array text", "text"),
    ("<< <<= >> >>=", "inet inet", "bool"),
)

AGGREGATES = table(
    ("sum", "int2|int4", "int8"),
    ("sum", "int8|numeric", "numeric"),
    ("sum", f"{FLOAT}|interval|money", "same"),
    ("avg", "interval", "interval"),
    ("avg stddev stddev_samp stddev_pop variance var_samp var_pop", f"{INTEGER}|numeric", "numeric"),
    ("avg stddev stddev_samp stddev_pop variance var_samp var_pop", FLOAT, "float8"),
    ("bool_and bool_or every", "bool", "bool"),
    ("bit_and bit_or bit_xor", INTEGER, "same"),
    ("string_agg", "text text", "text"),
    ("percentile_cont", "float8 float8", "float8"),
    ("percentile_cont", "float8 interval", "interval"),
)
COUNTING = frozenset({"count", "row_number", "rank", "dense_rank"})  # never NULL, and at most the rows
# These are written with WITHIN GROUP, and aggregate its sort key.
ORDERED_SET = frozenset({"percentile_cont", "percentile_disc", "mode"})
_FIXED_AGGREGATES = {
    name: SqlType(result)
    for names, result in (
        ("count regr_count row_number rank dense_rank", "int8"),
        ("ntile", "int4"),
        ("percent_rank cume_dist corr covar_pop covar_samp regr_slope regr_intercept regr_r2", "float8"),
        ("regr_avgx regr_avgy regr_sxx regr_sxy regr_syy", "float8"),
        ("json_agg json_agg_strict json_object_agg json_object_agg_strict", "json"),
        ("json_object_agg_unique json_object_agg_unique_strict", "json"),
        ("jsonb_agg jsonb_agg_strict jsonb_object_agg jsonb_object_agg_strict", "jsonb"),
        ("jsonb_object_agg_unique jsonb_object_agg_unique_strict", "jsonb"),
        ("xmlagg", "xml"),
    )
    for name in names.split()
}
# These give one of the values of their first argument.
_PICKERS = {"min", "max", "mode", "any_value", "lag", "lead", "first_value", "last_value", "nth_value"}
WINDOW_FUNCTIONS = frozenset(
    {"row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile"}
    | {"lag", "lead", "first_value", "last_value", "nth_value"}
)
_AGGREGATE_NAMES = (
    {name for name, _ in AGGREGATES}
    | {*_FIXED_AGGREGATES, *_PICKERS, "percentile_disc", "array_agg", "range_agg", "range_intersect_agg"}
) - WINDOW_FUNCTIONS
_WIDTHS = ("int2", "int4", "int8", "numeric", "float4", "float8")
_PREDICATES = {"and", "or", "not", "in", "is null", "is not distinct from", *COMPARISONS}


def call(name: str, *args: Expr) -> Call:
    """The call with its result type, which is UNKNOWN if we do not know it."""
    return Call(name, args, result_type(name, [arg.type for arg in args]))


def result_type(name: str, arg_types: Sequence[SqlType]) -> SqlType:
    if name in _PREDICATES or quantified(name):
        return BOOL
    match name:
        case "coalesce" | "least" | "greatest":
            return common_type(arg_types)
        case "nullif" | "collate":
            return arg_types[0]
        case "concat" | "concat_ws":
            return TEXT
        case "row":
            return RECORD
        case "array":
            return array_of(plain(common_type(arg_types)))
        case _ if name in ("subscript", NTH):
            return element_of(arg_types[0]) or UNKNOWN
    return _look_up(SIGNATURES, name, arg_types)


def is_aggregate(name: str) -> bool:
    """Whether a call to it without OVER aggregates. (`rank() WITHIN GROUP` is told by its syntax.)"""
    return name in _AGGREGATE_NAMES


def aggregate_type(name: str, arg_types: Sequence[SqlType]) -> SqlType:
    """For an aggregate or window function. The types of WITHIN GROUP's keys follow those of the arguments."""
    if name in _FIXED_AGGREGATES:
        return _FIXED_AGGREGATES[name]
    if name in _PICKERS and arg_types:
        return plain(arg_types[0])
    if name == "array_agg":
        return array_of(plain(arg_types[0]))
    if name == "percentile_disc" and len(arg_types) == 2:
        return array_of(plain(arg_types[1])) if element_of(arg_types[0]) else plain(arg_types[1])
    if name == "percentile_cont" and element_of(arg_types[0]):
        return array_of(plain(arg_types[1]))
    return _look_up(AGGREGATES, name, arg_types)


def signature(name: str, arg_types: Iterable[SqlType]) -> Signature:
    return name, tuple(map(kind, arg_types))


def kind(type: SqlType) -> str:
    """The type's name in the tables."""
    if element_of(type):
        return "array"
    if type.labels is not None:
        return "enum"
    return type.name if type.schema == "pg_catalog" else "unknown"


def quantified(name: str) -> tuple[str, str] | None:
    """The operator and quantifier of a call such as `= any` or `< all`, whose second argument is an array."""
    operator, _, quantifier = name.partition(" ")
    return (operator, quantifier) if quantifier in ("any", "all") else None


def common_type(types: Iterable[SqlType]) -> SqlType:
    """For values that PostgreSQL has already cast to one type. Modifiers stay only if they hold for all."""
    first, *others = list(types) or [UNKNOWN]
    if all(other == first for other in others):
        return first
    return plain(next(type for type in (first, *others) if type != UNKNOWN))


def plain(type: SqlType) -> SqlType:
    return replace(type, modifiers=()) if type.modifiers else type


def array_of(type: SqlType) -> SqlType:
    return type if type == UNKNOWN or element_of(type) else replace(type, name="_" + type.name)


def element_of(type: SqlType) -> SqlType | None:
    return replace(type, name=type.name[1:]) if type.name.startswith("_") else None


def _look_up(results: dict[Signature, str], name: str, arg_types: Sequence[SqlType]) -> SqlType:
    match results.get(signature(name, arg_types)):
        case None:
            return UNKNOWN
        case "same":
            return plain(arg_types[0])
        case "wider":
            return max(arg_types, key=lambda type: _WIDTHS.index(type.name))
        case result:
            return SqlType(result)
