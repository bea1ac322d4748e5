"""DuckDB's spelling of each primitive. TRY turns a row's error into NULL."""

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
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMP",
    "interval": "INTERVAL",
    "jsonb": "JSON",
}

_RELATIONS = {
    "semi join": "{0} SEMI JOIN {1} ON {2}",
    "anti join": "{0} ANTI JOIN {1} ON {2}",
    "texts": "unnest(from_json({0}, '[\"VARCHAR\"]'))",
    "rows": "(SELECT {0}) AS t ({1})",
    "integer series": "(SELECT unnest(generate_series(CAST({0} AS BIGINT), {1}, {2}))) AS t (v)",
    "timestamp series": "(SELECT unnest(generate_series({0}, {1},"
    " to_months({2}) + to_days({3}) + to_microseconds({4})))) AS t (v)",
    "array": "[{0}]",
    "enum": "ENUM({0})",
    "least": "least({0})",
    "greatest": "greatest({0})",
    "percentile_cont": "quantile_cont({0}, CAST({1} AS DOUBLE))",
    "percentile_disc": "quantile_disc({0}, CAST({1} AS DOUBLE))",
}

_WIDE = "CAST({0} AS DECIMAL({3}, {4})) {2} CAST({1} AS DECIMAL({3}, {5}))"
_TWICE_QUOTIENT = (
    "(CAST({0} * CAST({3} AS DECIMAL(38, 0)) AS HUGEINT) * CAST({5} AS HUGEINT) * 2"
    " // NULLIF(CAST({1} * CAST({4} AS DECIMAL(38, 0)) AS HUGEINT), 0))"
)
_FINITE = "CASE WHEN isfinite(TRY({0})) THEN TRY({0}) END"
_NUMBERS = {
    "integer /": "({0} // {1})",
    "integer %": "({0} % {1})",
    "integer &": "({0} & {1})",
    "integer |": "({0} | {1})",
    "integer #": "xor({0}, {1})",
    "decimal sum": _WIDE,
    "decimal product": _WIDE,
    # DuckDB divides DECIMALs as floats. This divides their digits, and rounds half away from zero.
    "decimal quotient": f"CAST(({_TWICE_QUOTIENT} + sign({{0}}) * sign({{1}})) // 2 AS DECIMAL(38, 0))"
    " * {6}",
    "decimal round": "round({0}, {1})",
    "decimal trunc": "trunc({0}, {1})",
    "decimal floor": "floor({0})",
    "decimal ceil": "ceil({0})",
    "decimal to double": "CAST({0} AS DOUBLE)",
    "scientific": "printf('%.{1}e', CAST({0} AS DOUBLE))",
    "float result": "{0}",
    **{f"{name}(float8)": f"{name}({{0}})" for name in ("abs", "floor", "ceil", "trunc", "cbrt", "atan")},
    **{f"{n}(float8)": _FINITE.format(f"{n}({{0}})") for n in ("exp", "sin", "cos", "tan", "asin", "acos")},
    **{f"{name}(float8)": f"{name}(CASE WHEN {{0}} > 0 THEN {{0}} END)" for name in ("ln", "log")},
    "sqrt(float8)": "sqrt(CASE WHEN {0} >= 0 THEN {0} END)",
    "round(float8)": "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END",
    "sign(float8)": "CAST(sign({0}) AS DOUBLE)",
    "power(float8, float8)": _FINITE.format("pow({0}, {1})"),
    "pi()": "pi()",
}

# DuckDB has a year 0, where PostgreSQL has 1 BC.
_YEARS = {
    f"{f} of timestamp": f"TRY({f}({{0}}) - CAST({f}({{0}}) < 1 AS INTEGER))" for f in ("year", "isoyear")
}
_MONTHS = "(12 * year({0}) + month({0}))"
_CLOCK = "TRY((hour({0}) * 60 + minute({0})) * 60000000 + microsecond({0}))"
_TIMES = {
    **_YEARS,
    **{
        f"{field} of timestamp": f"TRY(date_part('{field}', {{0}}))"
        for field in ("quarter", "month", "week", "day", "dow", "isodow", "doy", "hour", "minute")
    },
    **{f"{field} of interval": f"{field}({{0}})" for field in ("year", "month", "day", "hour", "minute")},
    **{f"{field} of time": f"{field}({{0}})" for field in ("hour", "minute")},
    **{f"second of {kind}": "TRY(microsecond({0}))" for kind in ("timestamp", "time", "interval")},
    "whole second of timestamp": "TRY(second({0}))",
    "epoch of time": _CLOCK,
    "epoch of interval": "TRY(year({0}) * 31557600000000 + (month({0}) * 30 + day({0})) * 86400000000"
    f" + {_CLOCK})",
    "microseconds": "TRY(CAST(epoch_us({0}) AS HUGEINT))",
    "months in": _MONTHS,
    "days in": "day({0})",
    "microseconds in": f"CAST({_CLOCK} AS HUGEINT)",
    "one spelling of interval": f"TRY(make_timestamp(({_MONTHS} * 30 + day({{0}})) * 86400000000 + {_CLOCK})"
    " - make_timestamp(0))",
    "add months": "TRY({0} + to_months(CAST({1} AS INTEGER)))",
    "add days": "TRY({0} + to_days(CAST({1} AS INTEGER)))",
    "add microseconds": "TRY({0} + to_microseconds(CAST({1} AS BIGINT)))",
    "truncate": "TRY(CAST(date_trunc({1}, {0}) AS TIMESTAMP))",
    "to local": "TRY(timezone({1}, timezone('UTC', {0})))",
    "to instant": "TRY(timezone('UTC', timezone({1}, {0})))",
    "date to timestamp": "TRY_CAST({0} AS TIMESTAMP)",
    "timestamp to date": "TRY_CAST({0} AS DATE)",
    "timestamp to time": "TRY(CAST({0} AS TIME))",
    "+(date, int4)": "TRY({0} + {1})",
    "+(int4, date)": "TRY({0} + {1})",
    "-(date, int4)": "TRY({0} - {1})",
    "+(date, time)": "TRY({0} + {1})",
    "-(date, date)": "CASE WHEN isfinite({0}) AND isfinite({1}) THEN TRY(CAST({0} - {1} AS INTEGER)) END",
    "-(timestamp, timestamp)": "TRY({0} - {1})",
    "age(timestamp, timestamp)": "TRY(age({0}, {1}))",
    "+(interval, interval)": "TRY({0} + {1})",
    "-(interval, interval)": "TRY({0} - {1})",
    "-(interval)": "TRY(- {0})",
    "*(interval, float8)": "TRY({0} * {1})",
    "*(float8, interval)": "TRY({1} * {0})",
    "/(interval, float8)": "TRY({0} * (1 / NULLIF({1}, 0)))",
    **{f"isfinite({kind})": "isfinite({0})" for kind in ("date", "timestamp", "timestamptz")},
    "make_date(int4, int4, int4)": "TRY(make_date(CASE WHEN {0} > 0 THEN {0} END, {1}, {2}))",
    "make_interval(int4, int4, int4, int4, int4, int4, float8)": "TRY(to_years({0}) + to_months({1})"
    " + to_weeks({2}) + to_days({3}) + to_hours({4}) + to_minutes({5})"
    " + to_microseconds(CAST({6} * 1000000 AS BIGINT)))",
    "to_timestamp(float8)": "TRY(make_timestamp(CAST({0} * 1000000 AS BIGINT)))",
}

_TEXTS = {
    "matches": "regexp_matches({0}, {1})",
    "a regular expression": "regexp_matches({0}, {1})",  # the analyst's, which RE2 runs in linear time
    "split part": "split_part({0}, {1}, {2})",
    "json ->": "TRY(json_extract({0}, {1}))",
    "json ->>": "TRY(json_extract_string({0}, {1}))",
    **{
        f"{name}(text)": "CAST(length({0}) AS INTEGER)"
        for name in ("length", "char_length", "character_length")
    },
    "octet_length(text)": "CAST(strlen({0}) AS INTEGER)",
    "lower(text)": "lower({0})",
    "upper(text)": "replace(upper({0}), 'ẞ', 'ß')",
    "initcap(text)": r"array_to_string([upper(w[1]) || lower(w[2:]) FOR w IN"
    r" regexp_extract_all({0}, '[\pL\pN]+|[^\pL\pN]+')], '')",
    "cardinality(array)": "CAST(len({0}) AS INTEGER)",
    "among": "CASE WHEN len({1}) = 0 THEN false WHEN list_contains({1}, {0}) THEN true"
    " WHEN {0} IS NOT NULL AND list_count({1}) = len({1}) THEN false END",
    "md5(text)": "md5({0})",
    "ascii(text)": "ascii({0})",
    "starts_with(text, text)": "starts_with({0}, {1})",
    "^@(text, text)": "starts_with({0}, {1})",
    "translate(text, text, text)": "translate({0}, {1}, {2})",
    **{f"{name}(text)": f"{name.lstrip('b')}({{0}}, ' ')" for name in ("btrim", "ltrim", "rtrim")},
    **{f"{name}(text, text)": f"{name.lstrip('b')}({{0}}, {{1}})" for name in ("btrim", "ltrim", "rtrim")},
}

# Adding zero turns -0 into 0, so that a group's key does not show which of its rows came first.
_FLOAT = (
    "CASE WHEN isnan({0}) THEN 'NaN' ELSE"
    " replace(regexp_replace(CAST({0} + 0 AS VARCHAR), '[.]0$', ''), 'inf', 'Infinity') END"
)
_ERA = r"regexp_replace({}, ' \(BC\)(.*)', '\1 BC')"
_TEXT_FORMS = {
    "read interval": "CAST({0} AS INTERVAL)",
    "write array": r"""'{{' || array_to_string([CASE WHEN e IS NULL THEN 'NULL'"""
    r""" WHEN regexp_matches(e, '(?i)^(null)?$|[{{}},"\\\s]')"""
    r""" THEN '"' || regexp_replace(e, '["\\]', '\\\0', 'g')"""
    r""" || '"' ELSE e END FOR e IN CAST({0} AS VARCHAR[])], ',') || '}}' """,
    "write float4": _FLOAT,
    "write float8": _FLOAT,
    "write date": _ERA.format("CAST({0} AS VARCHAR)"),
    "write timestamp": _ERA.format("CAST({0} AS VARCHAR)"),
    "write timestamptz": _ERA.format("CAST({0} AS VARCHAR) || CASE WHEN isfinite({0}) THEN {1} ELSE '' END"),
    "write interval": r"regexp_replace(regexp_replace(replace(CAST({0} AS VARCHAR), 'month', 'mon'),"
    r" '(-1 (year|mon|day))\b', '\1s', 'g'), '(-\d+ \w+ )(\d)', '\1+\2', 'g')",
}

TEMPLATES = {**_RELATIONS, **_NUMBERS, **_TIMES, **_TEXTS, **_TEXT_FORMS}
