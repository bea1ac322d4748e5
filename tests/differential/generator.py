"""Random aggregate queries over the shop, and random mutations of the corpus. Both follow from a seed."""

import random
import re
from dataclasses import dataclass, field


@dataclass
class Columns:
    """What a FROM clause offers, by kind. Each of `labels` has a public set of values."""

    numbers: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    times: list = field(default_factory=list)
    tests: list = field(default_factory=list)
    keys: list = field(default_factory=list)

    def under(self, alias):
        return Columns(*([text.replace("@.", f"{alias}.") for text in kind] for kind in vars(self).values()))

    def __add__(self, other):
        return Columns(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


TABLES = {
    "countries": Columns([], ["@.region", "@.name", "@.eu"], [], ["@.eu", "@.name LIKE '%an%'"], ["@.code"]),
    "products": Columns(
        ["@.price"], ["@.category_id", "@.active"], [], ["@.active", "@.weight > 1"], ["@.id"]
    ),
    "customers": Columns(
        ["@.age"],
        ['@."Tier"', "@.country_code", "@.newsletter"],
        ['@."signedUpAt"'],
        [
            "@.newsletter",
            "@.city = 'Fairview'",
            "@.email LIKE '%.org'",
            "@.\"Tier\" > 'Free'",
            "@.country_code IN ('DE', 'US')",
        ],
        ["@.id", "@.city"],
    ),
    "orders": Columns(
        ["@.total", "@.discount"],
        ["@.status", "@.channel", "@.is_gift"],
        ["@.placed_at", "@.shipped_on"],
        ["@.is_gift", "@.status <> 'pending'", "@.channel IN ('web', 'app')", "@.coupon <> 'vip_5'"],
        ["@.id", "@.customer_id"],
    ),
    "order_items": Columns(
        ["@.quantity", "@.unit_price"],
        ["@.line_no", "@.quantity"],
        [],
        ["@.product_id % 3 = 0"],
        ["@.order_id", "@.product_id"],
    ),
    "payments": Columns(["@.amount"], ["@.method"], ["@.paid_at"], ["@.method = 'card'"], ["@.order_id"]),
    "reviews": Columns(
        ["@.stars"], ["@.stars", "@.would_rebuy"], ["@.written_on"], ["@.would_rebuy"], ["@.customer_id"]
    ),
    'analytics."Sessions"': Columns(
        ['@."durationSeconds"'],
        ["@.platform", '@."utmSource"'],
        ['@."startedAt"'],
        ["@.platform = 'web'"],
        ['@."customerId"'],
    ),
    "analytics.events": Columns(
        ["@.load_ms"],
        ["@.event_type"],
        ["@.ts"],
        ["@.path LIKE '/p%'", "@.event_type = 'search'"],
        ["@.session_id"],
    ),
}
FOREIGN_KEYS = [
    ("customers", "country_code", "countries", "code"),
    ("orders", "customer_id", "customers", "id"),
    ("order_items", "order_id", "orders", "id"),
    ("order_items", "product_id", "products", "id"),
    ("payments", "order_id", "orders", "id"),
    ("reviews", "customer_id", "customers", "id"),
    ("reviews", "product_id", "products", "id"),
    ('analytics."Sessions"', '"customerId"', "customers", "id"),
    ("analytics.events", "customer_id", "customers", "id"),
    ("analytics.events", "session_id", 'analytics."Sessions"', '"sessionId"'),
]
LINKS = FOREIGN_KEYS + [(c, d, a, b) for a, b, c, d in FOREIGN_KEYS]
PUBLIC = ("countries", "products")


class Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._aliases = 0

    def query(self):
        source, columns = self._source()
        keys = list(dict.fromkeys(self._group_key(columns) for _ in range(self._pick(0, 1, 1, 1, 2))))
        outputs = [*keys, *(self._aggregate(columns) for _ in range(self._pick(1, 1, 2, 3)))]
        sql = f"SELECT {', '.join(outputs)} FROM {source}"
        if not keys:
            return sql
        ordinals = ", ".join(str(i + 1) for i in range(len(keys)))
        order = f"ORDER BY {self._pick(ordinals, 'count(*)')} {self._pick('', 'DESC', 'NULLS FIRST')}"
        limit = self._pick(1, 3, 20)
        # An empty group would take a place under LIMIT, and its NULL key would look like a ROLLUP's total.
        return self._pick(
            f"{sql} GROUP BY {ordinals}",
            f"{sql} GROUP BY {ordinals} {order}",
            f"{sql} GROUP BY {ordinals} HAVING count(*) > {self._pick(0, 5, 50)} {order} LIMIT {limit}",
            f"{sql} GROUP BY {self._pick('ROLLUP', 'CUBE')} ({ordinals}) HAVING count(*) > 0",
        )

    def _source(self):
        """A FROM clause with its WHERE, and the columns that it offers."""
        table = self._pick(*(name for name in TABLES if name not in PUBLIC))
        alias = self._alias()
        sql, columns = self._relation(table, alias)
        joined, conditions = [(table, alias)], []
        for _ in range(self._pick(0, 1, 1, 2, 3)):
            table, alias = self._pick(*joined)
            _, column, other, other_column = self._pick(*(link for link in LINKS if link[0] == table))
            inner = self._alias()
            offered = TABLES[other].under(inner)
            left, right = f"{alias}.{column}", f"{inner}.{other_column}"
            kind = self._pick(
                "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "test", "totals"
            )
            if kind == "test":
                conditions.append(self._subquery_test(f"{other} {inner}", offered, left, right))
            elif kind == "totals":
                total = self._pick(
                    "count(*)", *(f"{f}({x})" for f in ("sum", "max", "avg") for x in offered.numbers)
                )
                if table not in PUBLIC:
                    sql += self._pick(" JOIN", " LEFT JOIN")
                    sql += f" (SELECT {right} AS k, {total} AS v FROM {other} {inner}"
                    sql += f" WHERE {self._test(offered)} GROUP BY 1) {inner} ON {inner}.k = {left}"
                    columns += Columns([f"{inner}.v"] * 2)
            elif table not in PUBLIC:  # from a public table, a join would pair up different customers
                relation, offered = self._relation(other, inner)
                sql += f" {kind} {relation} ON {left} = {right}"
                sql += f" AND {self._test(offered)}" if self._chance(0.25) else ""
                columns += offered
                joined.append((other, inner))
        conditions += [self._test(columns) for _ in range(self._pick(0, 1, 1, 2))]
        return sql + (f" WHERE {' AND '.join(conditions)}" if conditions else ""), columns

    def _relation(self, table, alias):
        columns = TABLES[table].under(alias)
        rows = f"SELECT * FROM {table} {alias} WHERE"
        if self._chance(0.7):
            return f"{table} {alias}", columns
        if self._chance(0.5):
            return f"({rows} {self._test(columns)}) {alias}", columns
        if table == "orders" and self._chance(0.6):
            function = self._pick("row_number()", "count(*)", "lag(total)", "sum(total)", "max(discount)")
            window = f"{function} OVER (PARTITION BY customer_id ORDER BY placed_at, id) AS w"
            sql = f"(SELECT *, {window} FROM orders WHERE customer_id IS NOT NULL) {alias}"
            return sql, columns + Columns([f"{alias}.w"] * 2)
        operator = self._pick("UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT")
        if table in ("customers", "products", "analytics.events"):
            return (
                f"({rows} {self._test(columns)}) {alias}",
                columns,
            )  # `*` differs: the policy hides a column
        return f"({rows} {self._test(columns)} {operator} {rows} {self._test(columns)}) {alias}", columns

    def _subquery_test(self, table, columns, outer, inner):
        rows = f"FROM {table} WHERE {self._test(columns)}"
        return self._pick(
            f"EXISTS (SELECT 1 {rows} AND {inner} = {outer})",
            f"NOT EXISTS (SELECT 1 {rows} AND {inner} = {outer})",
            f"{outer} IN (SELECT {inner} {rows})",
            f"{outer} NOT IN (SELECT {inner} {rows} AND {inner} IS NOT NULL)",
            f"(SELECT count(*) {rows} AND {inner} = {outer}) {self._pick('= 0', '< 2', '> 1', '= 1')}",
            f"({outer} IN (SELECT {inner} {rows})) IS NOT {self._pick('TRUE', 'FALSE')}",
        )

    def _aggregate(self, columns):
        number = self._number(columns)
        call = self._pick(
            "count(*)",
            "count(*)",
            f"count({number})",
            f"count(DISTINCT {self._pick(*columns.keys, *columns.labels)})",
            f"sum({number})",
            f"sum({number})",
            f"avg({number})",
            f"{self._pick('var_pop', 'variance')}({self._number(columns, 2)})",
        )
        return call + (f" FILTER (WHERE {self._test(columns, 1)})" if self._chance(0.2) else "")

    def _group_key(self, columns):
        label = self._pick(*columns.labels)
        choices = [label] * 4 + [
            f"coalesce({label}::text, 'none')",
            f"({self._test(columns, 1)})",
            f"CASE WHEN {self._test(columns, 1)} THEN 'yes' WHEN {self._test(columns, 1)} THEN 'maybe' END",
        ]
        if columns.numbers:
            number = self._pick(*columns.numbers)
            choices += [
                self._pick(
                    f"floor({number} / 50)", f"width_bucket({number}, 0, 100, 4)", f"{number}::int / 100"
                )
            ]
        if columns.times:
            time = self._pick(*columns.times)
            pattern = self._pick("YYYY-MM", "Mon", "IYYY")
            choices += [
                f"date_trunc('{self._pick('year', 'quarter', 'month', 'week')}', {time})",
                f"extract({self._pick('year', 'month', 'dow', 'quarter', 'day')} FROM {time})",
                f"to_char({time} + interval '{self._pick(0, 3, -40)} days', '{pattern}')",
            ]
        return self._pick(*choices)

    def _number(self, columns, depth=0):
        if not columns.numbers:
            return self._pick("1", "2.5")
        if depth == 2 or self._chance(0.5):
            return self._pick(*columns.numbers)
        a, b = self._number(columns, depth + 1), self._number(columns, depth + 1)
        constant = self._pick("2", "7", "0.5", "(-3)", "100")
        return self._pick(
            f"({a} {self._pick('+', '-')} {b})",
            f"({a}::numeric * {b})",
            f"({a} {self._pick('+', '-', '*', '/')} {constant})",
            f"{self._pick('coalesce', 'nullif', 'least', 'greatest')}({a}, {self._pick(b, constant)})",
            f"{self._pick('abs', 'floor', 'ceil', 'sign', '-')}({a})",
            f"CASE WHEN {self._test(columns, 2)} THEN {a} {self._pick('', 'ELSE 0', f'ELSE {b}')} END",
        )

    def _test(self, columns, depth=0):
        if depth < 2 and self._chance(0.3):
            a, b = self._test(columns, depth + 1), self._test(columns, depth + 1)
            return self._pick(f"({a} OR {b})", f"({a} AND {b})", f"NOT ({a})", f"(({a}) IS NOT TRUE)")
        nullable = self._pick(*columns.labels, *columns.numbers, *columns.keys)
        choices = [self._pick(*columns.tests)] * 2 + [f"{nullable} IS {self._pick('', 'NOT ', 'NOT ')}NULL"]
        comparison = self._pick("<", "<=", ">", ">=", "<>")
        if columns.numbers:
            number = self._number(columns, depth + 1) if depth < 2 else self._pick(*columns.numbers)
            choices += [
                f"{number} {comparison} {self._pick(0, 0.1, 2, 3, 40, 150)}",
                f"{number} BETWEEN 2 AND 120",
            ]
        if columns.times:
            choices += [
                f"{self._pick(*columns.times)} {comparison} '{self._pick('2023-07-01', '2024-02-29')}'"
            ]
        return self._pick(*choices)

    def _alias(self):
        self._aliases += 1
        return f"t{self._aliases}"

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _chance(self, probability):
        return self._random.random() < probability


_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\d+(?:\.\d+)?|\w+|::|[<>=!|~-]+|\S""")
_SWAPS = [
    group.split("|")
    for group in (
        "count|sum|avg|min|max|stddev|var_pop|bool_or|array_agg|abs|round|floor|coalesce|least|nullif",
        "JOIN|LEFT JOIN|RIGHT JOIN|FULL JOIN|JOIN LATERAL",
        "=|<>|<|>=|IS DISTINCT FROM|IS NOT DISTINCT FROM",
        "+|-|*|/|%|^",
        "AND|OR|AND NOT",
        "IN|NOT IN|= ANY|> ALL",
        "EXISTS|NOT EXISTS",
        "SELECT|SELECT DISTINCT",
        "UNION|INTERSECT|EXCEPT",
        "DESC|ASC|NULLS FIRST|DESC LIMIT 2|OFFSET 1",
        "int|bigint|smallint|numeric|float|real|text|date|timestamp|numeric(3, 1)",
        "year|month|week|day|hour|dow|epoch|century|microseconds",
        "total|discount|id|age|quantity|amount|load_ms|stars|salary|NULL",
        "channel|status|coupon|city|is_gift|customer_id|event_type|path|method|placed_at|shipped_on",
    )
]
_NUMBERS = (
    "0",
    "1",
    "-1",
    "2",
    "0.001",
    "2147483647",
    "1e30",
    "1e-30",
    "NULL",
    "'NaN'::numeric",
    "'Infinity'::float8",
)
_TEXTS = (
    "''",
    "'%'",
    "'\\'",
    "'infinity'",
    "'0001-01-01'",
    "'9999-12-31'",
    "'it''s'",
    "'$1'",
    "NULL",
    "'1 year'",
)


def mutate(sql, seed):
    """`sql` with a few tokens changed. It may well be invalid."""
    chooser = random.Random(seed)
    tokens = _TOKEN.findall(sql.rstrip(";"))
    for _ in range(chooser.randint(1, 3)):
        options = [(i, swaps) for i, token in enumerate(tokens) if (swaps := _replacements(token))]
        if options and chooser.random() < 0.85:
            position, swaps = chooser.choice(options)
            tokens[position] = chooser.choice(swaps)
        else:
            position = chooser.randrange(1, len(tokens) + 1)
            del tokens[position : position + chooser.randint(1, 5)]
    return " ".join(tokens)


def _replacements(token):
    if token[0].isdigit():
        return _NUMBERS
    return _TEXTS if token[0] == "'" else next((group for group in _SWAPS if token in group), None)
