"""Trino's spelling of each primitive.

Its TRY catches bad arithmetic and casts, but not the calendar's overflows, so dates outside the years 1 to
9999 become NULL before any function sees them. An interval is a count of microseconds: Trino's own are
coarser, and of two kinds.
"""

TYPES = {
    "bool": "BOOLEAN",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "REAL",
    "float8": "DOUBLE",
    "text": "VARCHAR",
    "varchar": "VARCHAR",
    "uuid": "UUID",
    "date": "DATE",
    "time": "TIME(6)",
    "timestamp": "TIMESTAMP(6)",
    "timestamptz": "TIMESTAMP(6)",
    "interval": "BIGINT",
}

# A worker takes ever more memory to compile each further branch: over 5 GB for 3,000 of them.
MOST_BRANCHES = 500

_DAY = "86400000000"
_LET = "transform(ARRAY[{0}], {1} -> {2})[1]"


def between(sql: str, low: str, high: str) -> str:
    """NULL unless strictly between. It names `sql` once. NaN counts as too high."""
    return f"NULLIF(NULLIF(greatest(least({sql}, {high}), {low}), {low}), {high})"


def _let(sql: str, body: str) -> str:
    """`body`, where `v` is the value of `sql`."""
    return _LET.format(sql, "v", body)


def _moment(sql: str) -> str:
    return between(sql, "TIMESTAMP '0000-12-01 00:00:00.000000'", "TIMESTAMP '10000-02-01 00:00:00.000000'")


def _amount(sql: str, limit: int) -> str:
    return between(f"CAST({sql} AS BIGINT)", f"-{limit}", str(limit))


def _later(microseconds: str, moment: str) -> str:
    """By whole milliseconds. date_add takes no more than 2³¹ of any unit."""
    clock = f"date_add('millisecond', {microseconds} % {_DAY} / 1000, {moment})"
    return f"date_add('day', {microseconds} / {_DAY}, {clock})"


def _counting(count: str, value: str) -> str:
    """`value` for each `i` from 0 to `count`. One sequence holds at most ten thousand numbers."""
    highs = f"UNNEST(sequence(0, greatest({count}, 0) / 10000)) AS a (a)"
    lows = f"UNNEST(sequence(0, least(greatest({count}, 0), 9999))) AS b (b)"
    numbers = f"(SELECT a * 10000 + b AS i FROM {highs}, {lows})"
    return f"(SELECT {value} FROM {numbers} WHERE i <= {count}) AS t (v)"


_STEP = "({3} * BIGINT '86400000' + {4} / 1000)"
_RELATIONS = {
    "semi join": "{0} WHERE EXISTS (SELECT 1 FROM {1} WHERE {2})",
    "anti join": "{0} WHERE NOT EXISTS (SELECT 1 FROM {1} WHERE {2})",
    "texts": "CAST(json_parse({0}) AS ARRAY(VARCHAR))",
    "rows": "UNNEST({0}) AS t ({1})",
    "integer series": _counting("CAST(floor((CAST({1} AS DOUBLE) - {0}) / {2}) AS BIGINT)", "{0} + i * {2}"),
    "timestamp series": _counting(
        "IF(({0} <= {1}) = ({2} + {3} + {4} > 0) OR {0} = {1},"
        " IF({2} = 0, date_diff('millisecond', {0}, {1})"
        f" / NULLIF({_STEP}, 0), date_diff('month', {{0}}, {{1}}) / NULLIF({{2}}, 0)), -1)",
        f"date_add('month', i * {{2}}, {_later(f'(i * {_STEP} * 1000)', '{0}')})",
    ),
    "let": _LET,
    "least": "array_min(filter(ARRAY[{0}], v -> v IS NOT NULL))",
    "greatest": "array_max(filter(ARRAY[{0}], v -> v IS NOT NULL))",
}

# NaN compares unlike PostgreSQL's, so no float that is not finite is let in.
FINITE = between("{0}", "-infinity()", "infinity()")
_WIDE = "CAST({0} AS DECIMAL({3}, {4})) {2} CAST({1} AS DECIMAL({3}, {5}))"
_NUMBERS = {
    "integer /": "(CAST({0} AS BIGINT) / {1})",
    "integer %": "({0} % {1})",
    "integer &": "bitwise_and({0}, {1})",
    "integer |": "bitwise_or({0}, {1})",
    "integer #": "bitwise_xor({0}, {1})",
    "decimal sum": _WIDE,
    "decimal product": _WIDE,
    "decimal quotient": "CAST({0} AS DECIMAL(38, {2})) / {1}",
    "decimal round": "round({0}, {1})",
    "decimal trunc": "truncate({0}, {1})",
    "decimal floor": "floor({0})",
    "decimal ceil": "ceil({0})",
    "decimal to double": "CAST({0} AS DOUBLE)",
    "scientific": "format('%.{1}e', CAST({0} AS DOUBLE))",
    "float result": FINITE,
    **{
        f"{name}(float8)": f"{name}({{0}})"
        for name in "abs floor ceil sign sqrt cbrt exp ln sin cos tan asin acos atan".split()  # noqa: SIM905
    },
    "log(float8)": "log10({0})",
    "trunc(float8)": "truncate({0})",
    "round(float8)": _let("{0}", "IF(abs(v - truncate(v)) = 0.5e0, 2 * round(v / 2), round(v))"),
    "power(float8, float8)": "power({0}, {1})",
    "pi()": "pi()",
}

_X = _moment("{0}")
_DATE = between("{0}", "DATE '0000-12-01'", "DATE '10000-02-01'")
_FRACTION = "CAST(substr(CAST(v AS VARCHAR), -6) AS BIGINT)"
_EPOCH = f"date_diff('second', TIMESTAMP '1970-01-01', date_trunc('second', v)) * 1000000 + {_FRACTION}"
_FROM_EPOCH = "CAST(from_unixtime_nanos(CAST({0} AS DECIMAL(30, 0)) * 1000) AS TIMESTAMP(6))"
_MOST_DAYS = 7_300_000
_SPAN = _amount("{1}", 10**18)


def _local(sql: str) -> str:
    return f"CAST(at_timezone(with_timezone({sql}, 'UTC'), {{1}}) AS TIMESTAMP(6))"


def _by_offset_at(days: int) -> str:
    """The wall-clock time `v` as an instant, under the offset that holds some days away."""
    probe = f"date_add('day', {days}, v)"
    return f"date_add('second', date_diff('second', {_local(probe)}, {probe}), v)"


_TIMES = {
    **{
        f"{field} of timestamp": f"{function}({_X})"
        for field, function in {
            **{name: name for name in ("quarter", "month", "week", "day", "doy", "hour", "minute")},
            "isodow": "day_of_week",
            "whole second": "second",
        }.items()
    },
    # Trino has a year 0, where PostgreSQL has 1 BC.
    "year of timestamp": _let(f"year({_X})", "IF(v < 1, v - 1, v)"),
    "isoyear of timestamp": _let(f"year_of_week({_X})", "IF(v < 1, v - 1, v)"),
    "dow of timestamp": f"(day_of_week({_X}) % 7)",
    "second of timestamp": _let(_X, f"second(v) * 1000000 + {_FRACTION}"),
    "hour of time": "hour({0})",
    "minute of time": "minute({0})",
    "second of time": _let("{0}", f"second(v) * 1000000 + {_FRACTION}"),
    "epoch of time": _let("{0}", f"((hour(v) * 60 + minute(v)) * 60 + second(v)) * 1000000 + {_FRACTION}"),
    "year of interval": "({0} * 0)",
    "month of interval": "({0} * 0)",
    "day of interval": f"({{0}} / {_DAY})",
    "hour of interval": f"({{0}} % {_DAY} / 3600000000)",
    "minute of interval": "({0} % 3600000000 / 60000000)",
    "second of interval": "({0} % 60000000)",
    "epoch of interval": "{0}",
    "one spelling of interval": "{0}",
    "microseconds": _let(_X, _EPOCH),
    "add months": _moment(f"date_add('month', {_amount('{1}', 240_000)}, {_X})"),
    "add days": _moment(f"date_add('day', {_amount('{1}', _MOST_DAYS)}, {_X})"),
    "add microseconds": _moment(
        f"IF({{1}} % 1000 = 0, {_later(_SPAN, _X)}, {_FROM_EPOCH.format(_let(_X, _EPOCH) + ' + ' + _SPAN)})"
    ),
    "truncate": f"date_trunc({{1}}, {_X})",
    "to local": _local(_X),
    # Of a time that the clocks repeat, PostgreSQL takes the later. One that they skip has the earlier offset.
    "to instant": _let(_X, f"IF({_local(_by_offset_at(1))} = v, {_by_offset_at(1)}, {_by_offset_at(-1)})"),
    "date to timestamp": f"CAST({_DATE} AS TIMESTAMP(6))",
    "timestamp to date": "CAST({0} AS DATE)",
    "timestamp to time": f"CAST({_X} AS TIME(6))",
    "+(date, int4)": _DATE.format(f"date_add('day', {_amount('{1}', _MOST_DAYS)}, {_DATE})"),
    "+(int4, date)": _DATE.format(f"date_add('day', {_amount('{0}', _MOST_DAYS)}, {_DATE.format('{1}')})"),
    "-(date, int4)": _DATE.format(f"date_add('day', -{_amount('{1}', _MOST_DAYS)}, {_DATE})"),
    "-(date, date)": f"CAST(date_diff('day', {_DATE.format('{1}')}, {_DATE}) AS INTEGER)",
    "-(timestamp, timestamp)": f"({_let(_X, _EPOCH)} - {_let(_moment('{1}'), _EPOCH)})",
    "make_date(int4, int4, int4)": "TRY_CAST(format('%04d-%02d-%02d',"
    f" {between('{0}', '0', '10000')}, {{1}}, {{2}}) AS DATE)",
    "to_timestamp(float8)": _FROM_EPOCH.format(between("{0}", "-7e10", "3e11") + " * 1e6"),
}

_TEXTS = {
    "matches": "regexp_like({0}, {1})",
    "split part": "IF({0} IS NOT NULL AND {2} IS NOT NULL, COALESCE(TRY(split_part({0}, {1}, {2})), ''))",
    **{f"{n}(text)": "CAST(length({0}) AS INTEGER)" for n in ("length", "char_length", "character_length")},
    "octet_length(text)": "CAST(length(to_utf8({0})) AS INTEGER)",
    "lower(text)": "lower({0})",
    "upper(text)": "upper({0})",
    "md5(text)": "lower(to_hex(md5(to_utf8({0}))))",
    "starts_with(text, text)": "starts_with({0}, {1})",
    "^@(text, text)": "starts_with({0}, {1})",
    **{
        f"{name}({kinds})": f"TRY(trim({side} {characters} FROM {{0}}))"
        for name, side in (("btrim", "BOTH"), ("ltrim", "LEADING"), ("rtrim", "TRAILING"))
        for kinds, characters in (("text", "' '"), ("text, text", "{1}"))
    },
}


def _trimmed(sql: str) -> str:
    return f"rtrim(rtrim({sql}, '0'), '.')"


_POSITIONAL = _trimmed("CAST(TRY_CAST(format('%s', v) AS DECIMAL(38, 22)) AS VARCHAR)")
_FLOAT = _let(
    "{0}",
    f"IF(v = 0 OR abs(v) BETWEEN 1e-4 AND 1e15, {_POSITIONAL}, IF(v IS NOT NULL, lower(format('%s', v))))",
)
_CLOCK = _trimmed(
    "format('%02d:%02d:%02d.%06d', abs(v) / 3600000000 % 24, abs(v) / 60000000 % 60, abs(v) / 1000000 % 60,"
    " abs(v) % 1000000)"
)
_ERA = "regexp_replace(ltrim({}, '+'), '^0000(.*)', '0001$1 BC')"
_TEXT_FORMS = {
    "write float4": _FLOAT,
    "write float8": _FLOAT,
    "write time": _trimmed("CAST({0} AS VARCHAR)"),
    "write date": _ERA.format(f"CAST({_DATE} AS VARCHAR)"),
    "write timestamp": _ERA.format(_trimmed(f"CAST({_X} AS VARCHAR)")),
    "write timestamptz": _ERA.format(_trimmed(f"CAST({_X} AS VARCHAR)") + " || {1}"),
    "write interval": _let(
        "{0}",
        f"IF(v IS NOT NULL, concat_ws(' ', IF(abs(v) >= {_DAY}, format('%d day%s', v / {_DAY},"
        f" IF(v / {_DAY} = 1, '', 's'))), IF(v = 0 OR v % {_DAY} <> 0, IF(v < 0, '-', '') || {_CLOCK})))",
    ),
}

TEMPLATES = {**_RELATIONS, **_NUMBERS, **_TIMES, **_TEXTS, **_TEXT_FORMS}
