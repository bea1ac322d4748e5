"""Random SQL over a world: every operator below the aggregate, and every aggregate."""

import itertools
from dataclasses import dataclass, replace

KINDS = {"int": "int", "text": "text", "bool": "bool", "date": "date"}  # any other type is a "number"


@dataclass(frozen=True)
class Field:
    sql: str
    kind: str
    samples: tuple  # values worth comparing with
    family: str = ""  # the key that its values come from; fields of one family make a natural join


@dataclass(frozen=True)
class Rows:
    source: str
    fields: tuple
    where: tuple = ()
    keys: tuple = ()  # the primary, unique and foreign keys, as tuples of fields

    def select(self, outputs, tail=""):
        where = f" WHERE {' AND '.join(self.where)}" if self.where else ""
        return f"SELECT {outputs} FROM {self.source}{where}{tail}"


@dataclass(frozen=True)
class Statement:
    sql: str
    operators: frozenset = frozenset()


def draw_statements(rng, world):
    """One statement of any shape, or a few histograms of one relation that is built along the keys."""
    writer = _Writer(rng, world, along_keys=rng.random() < 0.4)
    shapes = [writer.aggregation] * 14 + [writer.listing] * 3 + [writer.two_releases, writer.distinct_values]
    texts = writer.histograms() if writer.along_keys else [rng.choice(shapes)()]
    return [Statement(text, frozenset(writer.operators)) for text in texts]


class _Writer:
    def __init__(self, rng, world, along_keys):
        self.rng, self.world, self.along_keys = rng, world, along_keys
        self.operators = set()
        self.aliases = (f"r{n}" for n in itertools.count(1))

    def pick(self, options):
        """One of the named options, which is noted as an operator of the statement."""
        name = self.rng.choice(list(options))
        self.operators.add(name)
        return options[name]

    def chance(self, p):
        return self.rng.random() < p

    # Whole statements

    def aggregation(self):
        rows = self.rows(self.rng.choice([0, 1, 1, 1, 2, 2, 2, 3]))
        keys = _sql(self.some(rows.fields, self.rng.choice([0, 0, 1, 1, 1, 2])))
        calls = ", ".join(self.released_call(rows) for _ in range(self.rng.choice([1, 1, 1, 2])))
        if not keys:
            return rows.select(calls)
        grouping = self.pick(
            {"GROUP BY": "{}"} if self.chance(0.9) else {"ROLLUP": "ROLLUP ({})", "CUBE": "CUBE ({})"}
        )
        having = self.pick({"HAVING": " HAVING count(*) > 1"}) if self.chance(0.05) else ""
        return rows.select(f"{keys}, {calls}", f" GROUP BY {grouping.format(keys)}{having}")

    def histograms(self):
        """The rules are at their tightest along keys, and a histogram shows every row that changes."""
        self.operators |= {"GROUP BY", "count(*)"}
        rows = self.rows(self.rng.choice([1, 2, 2, 3, 3]))
        values = [field for field in rows.fields if not field.family] or rows.fields
        keys = [_sql(self.some(values, 3)), _sql(self.some(rows.fields, 1))]
        return [rows.select(f"{key}, count(*)", f" GROUP BY {key}") for key in keys]

    def listing(self):
        rows = self.rows(self.rng.choice([0, 1, 1, 2]))
        tail = self.pick(
            {
                "row listing": "",
                "row listing with LIMIT": self.rng.choice([" LIMIT 2", " ORDER BY 1 LIMIT 3"]),
            }
        )
        ordered = (
            self.pick({"array_agg": "array_agg({})", "row_number() OVER ()": "{}, row_number() OVER ()"})
            if self.chance(0.2)
            else "{}"
        )
        return rows.select(ordered.format(self.rng.choice(rows.fields).sql), tail)

    def two_releases(self):
        first, second = (self.rows(self.rng.choice([0, 1])).select("count(*)") for _ in range(2))
        return self.pick(
            {
                "two releases": self.rng.choice(
                    [f"SELECT ({first}) - ({second})", f"{first} UNION ALL {second}"]
                )
            }
        )

    def distinct_values(self):
        rows = self.rows(self.rng.choice([0, 1]))
        return rows.select(self.pick({"released DISTINCT": "DISTINCT "}) + self.rng.choice(rows.fields).sql)

    def released_call(self, rows):
        x, y, anything = self.number(rows).sql, self.number(rows).sql, self.rng.choice(rows.fields).sql
        common = {"count(*)": "count(*)", "sum": f"sum({x})"}
        others = {
            "count(x)": f"count({anything})",
            "count(DISTINCT)": f"count(DISTINCT {anything})",
            "sum(DISTINCT)": f"sum(DISTINCT {x})",
            "count(DISTINCT row)": f"count(DISTINCT ({x}, {anything}))",
            "mode": f"mode() WITHIN GROUP (ORDER BY {anything})",
            "avg": f"avg({x})",
            "variance": f"{self.rng.choice(['var_pop', 'stddev'])}({x})",
            "covariance": f"{self.rng.choice(['covar_pop', 'corr'])}({x}, {y})",
            "min, max": f"{self.rng.choice(['min', 'max'])}({x})",
            "percentile": f"percentile_{self.rng.choice(['cont', 'disc'])}(0.5) WITHIN GROUP (ORDER BY {x})",
        }
        call = self.pick(common if self.chance(0.6) else others)
        return call + (
            self.pick({"FILTER": f" FILTER (WHERE {self.predicate(rows)})"}) if self.chance(0.12) else ""
        )

    # Relations

    def rows(self, depth):
        if depth == 0:
            return self.filter(self.table()) if self.chance(0.2) else self.table()
        operators = [self.join] * 7 + [self.group] * 4 + [self.subquery_test] * 3 + [self.project] * 2
        operators += [self.filter, self.distinct, self.set_operation, self.set_operation, self.window]
        operators += [self.scalar_subquery, self.lateral, self.first_rows, self.rollup_or_values]
        rows = self.rng.choice(operators)(self.rows(depth - 1))
        return self.filter(rows) if self.chance(0.2) else rows

    def table(self):
        exposed = [table for table in self.world.tables if table.exposed]
        private = [table for table in exposed if not self.world.is_public(table.name)]
        table = self.rng.choice(exposed + private * 2)
        alias = next(self.aliases)
        fields = {
            c.name: Field(
                f"{alias}.{c.name}", KINDS.get(c.type, "number"), c.domain[:4], self.family(table, c.name)
            )
            for c in table.columns
            if c.exposed
        }
        keys = [*table.keys, *(reference.columns for reference in table.references)]
        visible = tuple(tuple(fields[name] for name in key) for key in keys if set(key) <= set(fields))
        return Rows(f"{self.world.qualified(table.name)} {alias}", tuple(fields.values()), (), visible)

    def family(self, table, name):
        for reference in table.references:
            if name in reference.columns:
                above = reference.parent_columns[reference.columns.index(name)]
                return self.family(self.world.table(reference.parent), above)
        return f"{table.name}.{name}" if any(name in key for key in table.keys) else ""

    def filter(self, rows):
        self.operators.add("WHERE")
        return replace(rows, where=(*rows.where, self.predicate(rows)))

    def project(self, rows):
        self.operators.add("expression")
        computed = [self.expression(rows) for _ in range(self.rng.randint(1, 2))]
        return self.derived(rows, [*computed, *self.some(rows.fields, 2), *self.some_key(rows)])

    def join(self, left):
        right = self.partner(left)
        left, right = (self.derived(r, r.fields) if r.where else r for r in self.rng.sample([left, right], 2))
        kind = self.pick(
            {"JOIN": ""} if self.chance(0.55) else {f"{k} JOIN": f"{k} " for k in ("LEFT", "RIGHT", "FULL")}
        )
        condition = self.match(left, right, equality=kind == "FULL ")
        source = f"({left.source} {kind}JOIN {right.source} ON {condition})"
        return Rows(source, left.fields + right.fields, (), left.keys + right.keys)

    def group(self, rows):
        self.operators.add("inner GROUP BY")
        keys = self.grouping(rows) if self.chance(0.93) else []
        calls = [self.inner_call(rows) for _ in range(self.rng.randint(1, 2))]
        tail = f" GROUP BY {_sql(keys)}" if keys else ""
        if self.chance(0.2):
            tail += f" HAVING {self.comparison(self.inner_call(rows))}"
        return self.derived(rows, [*keys, *calls], tail=tail, key=keys)

    def distinct(self, rows):
        keys = self.grouping(rows)
        return self.derived(rows, keys, self.pick({"DISTINCT": "DISTINCT "}), key=keys)

    def set_operation(self, left):
        names = ["UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
        operator = self.pick({name: name for name in (["UNION ALL"] if self.chance(0.55) else names)})
        right = self.partner(left)
        pairs = []
        for field in dict.fromkeys([*self.some_key(left), *self.some(left.fields, 2)]):
            alike = [other for other in right.fields if other.kind == field.kind]
            related = [other for other in alike if other.family == field.family]
            pairs.append((field, self.rng.choice(related or alike or [_constant(field)])))
        ours, theirs = zip(*pairs, strict=True)
        return self.derived(
            left, ours, tail=f" {operator} {right.select(_sql(theirs))}", key=self.some_key(left, ours)
        )

    def subquery_test(self, rows):
        inner = self.partner(rows)
        a, b = self.matching_fields(rows, inner)[0]
        correlated = replace(inner, where=(*inner.where, self.match(rows, inner)))
        tests = {
            "EXISTS": f"EXISTS ({correlated.select('1')})",
            "NOT EXISTS": f"NOT EXISTS ({correlated.select('1')})",
            "IN": f"{a.sql} IN ({inner.select(b.sql)})",
            "NOT IN": f"{a.sql} NOT IN ({inner.select(b.sql)})",
            "ANY, ALL": f"{a.sql} {self.rng.choice(['> ANY', '>= ALL'])} ({inner.select(b.sql)})",
        }
        test = self.pick(tests)
        if self.chance(0.15):
            test = self.pick({"subquery under OR": f"({test} OR {self.predicate(rows)})"})
        return replace(rows, where=(*rows.where, test))

    def scalar_subquery(self, rows):
        inner = self.partner(rows)
        correlation = self.pick({"scalar subquery": (), "correlated subquery": (self.match(rows, inner),)})
        call = self.inner_call(inner) if self.chance(0.85) else self.number(inner)
        value = replace(
            call, sql=f"({replace(inner, where=inner.where + correlation).select(call.sql)})", family=""
        )
        if self.chance(0.5):
            return self.derived(rows, [value, *self.some(rows.fields, 2), *self.some_key(rows)])
        return replace(rows, where=(*rows.where, f"{self.number(rows).sql} <= {value.sql}"))

    def lateral(self, rows):
        inner = self.partner(rows)
        inner = replace(inner, where=(*inner.where, self.match(rows, inner)))
        if self.pick({"LATERAL aggregate": True, "LATERAL LIMIT": False}):
            inner = self.derived(inner, [self.inner_call(inner)])
        else:
            inner = self.derived(
                inner, self.some(inner.fields, 2), tail=f"{self.order(inner)} LIMIT {self.rng.randint(1, 2)}"
            )
        source = f"({rows.source} {self.rng.choice(['', 'LEFT '])}JOIN LATERAL {inner.source} ON true)"
        return Rows(source, rows.fields + inner.fields, rows.where, rows.keys)

    def window(self, rows):
        self.operators.add("window")
        x = self.number(rows)
        ranks = [
            Field(f"{name}()", "int", (1, 2)) for name in ("row_number", "row_number", "rank", "dense_rank")
        ]
        shifts = [replace(x, sql=f"{name}({x.sql})") for name in ("lag", "first_value")]
        call = self.rng.choice(
            [*ranks, *shifts, Field("count(*)", "int", (1, 2)), replace(x, sql=f"sum({x.sql})", family="")]
        )
        keys = self.grouping(rows) if self.chance(0.9) else []
        over = (f"PARTITION BY {_sql(keys)}" if keys else "") + (self.order(rows) if self.chance(0.7) else "")
        result = self.derived(
            rows, [replace(call, sql=f"{call.sql} OVER ({over})"), *keys, *self.some(rows.fields, 2)]
        )
        return replace(result, where=(self.comparison(result.fields[0]),)) if self.chance(0.5) else result

    def first_rows(self, rows):
        keys = self.grouping(rows)
        fields = [*keys, *self.some(rows.fields, 2)]
        if self.pick({"DISTINCT ON": True, "LIMIT": False}):
            order = f" ORDER BY {_sql(keys)}, {self.rng.choice(rows.fields).sql}"
            return self.derived(rows, fields, f"DISTINCT ON ({_sql(keys)}) ", order, key=keys)
        tail = self.rng.choice([" LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " OFFSET 2"])
        return self.derived(rows, fields, tail=(self.order(rows) if self.chance(0.8) else "") + tail)

    def rollup_or_values(self, rows):
        if self.pick({"inner ROLLUP": True, "VALUES": False}):
            keys = self.grouping(rows)
            return self.derived(rows, [*keys, self.inner_call(rows)], tail=f" GROUP BY ROLLUP ({_sql(keys)})")
        alias = next(self.aliases)
        unpivoted = f"LATERAL (VALUES ({self.number(rows).sql}::int), (2))"
        source = self.rng.choice(["(VALUES (1), (1), (2))", "generate_series(1, 3)", unpivoted])
        v = Field(f"{alias}.v", "int", (1, 2))
        condition = self.rng.choice(["true", f"{v.sql} = {self.number(rows).sql}"])
        return replace(
            rows, source=f"({rows.source} JOIN {source} {alias} (v) ON {condition})", fields=(*rows.fields, v)
        )

    def derived(self, rows, fields, head="", tail="", key=()):
        alias = next(self.aliases)
        outside = {f: replace(f, sql=f"{alias}.c{i}") for i, f in enumerate(dict.fromkeys(fields))}
        outputs = ", ".join(f"{field.sql} AS c{i}" for i, field in enumerate(outside))
        keys = tuple(tuple(map(outside.get, k)) for k in (*rows.keys, key) if k and set(k) <= set(outside))
        return Rows(f"({rows.select(head + outputs, tail)}) {alias}", tuple(outside.values()), (), keys)

    def partner(self, rows):
        """Another relation, most often one that shares a key with this one."""
        for _ in range(6):
            other = self.rows(1 if self.chance(0.5 if self.along_keys else 0.3) else 0)
            if self.matching_keys(rows, other):
                break
        return other

    # Expressions

    def matching_keys(self, left, right):
        pairs = [list(zip(a, b, strict=True)) for a in left.keys for b in right.keys if len(a) == len(b)]
        return [pair for pair in pairs if all(a.family == b.family and a.kind == b.kind for a, b in pair)]

    def matching_fields(self, left, right):
        on_keys = self.matching_keys(left, right)
        if on_keys and (self.along_keys or self.chance(0.8)):
            pairs = self.rng.choice(on_keys)
            return pairs if self.chance(0.85) else pairs[:1]
        self.operators.add("join off the keys")
        alike = [(a, b) for a in left.fields for b in right.fields if a.kind == b.kind]
        return [self.rng.choice(alike or [(self.number(left), self.number(right))])]

    def match(self, left, right, equality=False):
        pairs = self.matching_fields(left, right)
        form = "{} = {}"
        if not equality and self.chance(0.1):
            forms = {"inequality join": "{} <= {}", "null-safe join": "{} IS NOT DISTINCT FROM {}"}
            if pairs[0][0].kind == "int" and len(pairs) == 1:
                forms["join on an expression"] = self.rng.choice(
                    ["{} / 2 = {}", "{} = coalesce({}, 1)", "{}::bigint = {}"]
                )
            form = self.pick(forms)
        parts = [form.format(a.sql, b.sql) for a, b in pairs]
        if self.chance(0.2):
            both = Rows("", left.fields + right.fields)
            parts.append(self.pick({"filter in ON": self.predicate(both)}))
        return " AND ".join(parts)

    def inner_call(self, rows):
        x, anything = self.number(rows), self.rng.choice(rows.fields).sql
        counts = ["count(*)"] * 3 + [f"count({anything})", f"count(DISTINCT {anything})"]
        counts.append(f"count(*) FILTER (WHERE {self.predicate(rows)})")
        return self.rng.choice(
            [
                *(Field(call, "int", (0, 1, 2, 3)) for call in counts),
                *(replace(x, sql=f"{name}({x.sql})") for name in ("min", "max")),
                replace(x, sql=f"(array_agg({x.sql} ORDER BY {self.rng.choice(rows.fields).sql}))[1]"),
                *(Field(f"{name}({x.sql})", "number", x.samples) for name in ("sum", "sum", "avg")),
            ]
        )

    def expression(self, rows):
        a, b, anything = self.number(rows), self.number(rows), self.rng.choice(rows.fields)
        kind = "int" if a.kind == b.kind == "int" else "number"
        forms = [
            "{} + {}",
            "{} - {}",
            "{} * {}",
            "{} / {}",
            "{} * -2",
            "abs({})",
            "coalesce({}, {})",
            "least({}, {})",
            "nullif({}, {})",
        ]
        options = [Field(f"({form.format(a.sql, b.sql)})", kind, a.samples) for form in self.some(forms, 3)]
        options += [
            Field(f"CASE WHEN {self.predicate(rows)} THEN {a.sql} ELSE 1 END", a.kind, a.samples, a.family),
            Field(f"({self.predicate(rows)})", "bool", (True, False)),
            replace(anything, sql=f"coalesce({anything.sql}, {_constant(anything).sql})"),
            _constant(anything),
        ]
        if anything.kind == "number":  # tells 1.0 from 1.00
            options.append(Field(f"length({anything.sql}::text)", "int", (1, 3, 4)))
        if anything.kind == "date":
            options.append(Field(f"extract(year FROM {anything.sql})", "number", (2020, 2021)))
        return self.rng.choice(options)

    def predicate(self, rows):
        a, b = self.rng.choice(rows.fields), self.rng.choice(rows.fields)
        options = [self.comparison(a)] * 5 + [f"{a.sql} IS {self.rng.choice(['', 'NOT '])}NULL"]
        options.append(f"({self.comparison(a)} OR NOT {self.comparison(b)})")
        options.append(f"{a.sql} IN ({_literal(a, a.samples[0])}, {_literal(a, a.samples[-1])})")
        if a.kind == b.kind and a != b:
            options += [f"{a.sql} {operator} {b.sql}" for operator in ("=", "<")]
        return self.rng.choice(options)

    def comparison(self, field):
        operator = self.rng.choice(["=", "=", "<>", "<=", ">", ">="])
        return f"{field.sql} {operator} {_literal(field, self.rng.choice(field.samples))}"

    def number(self, rows):
        numbers = [field for field in rows.fields if field.kind in ("int", "number")]
        measures = [field for field in numbers if not field.family]
        return self.rng.choice((self.chance(0.85) and measures) or numbers or [Field("(1 + 1)", "int", (2,))])

    def order(self, rows):
        return f" ORDER BY {self.rng.choice(rows.fields).sql}{self.rng.choice(['', ' DESC'])}"

    def grouping(self, rows):
        key = self.some_key(rows) if self.along_keys or self.chance(0.7) else ()
        return list(dict.fromkeys([*key, *self.some(rows.fields, 0 if key and self.chance(0.7) else 1)]))

    def some_key(self, rows, among=None):
        return self.rng.choice([key for key in rows.keys if among is None or set(key) <= set(among)] or [()])

    def some(self, items, count):
        return self.rng.sample(items, min(count, len(items)))


def _sql(fields):
    return ", ".join(field.sql for field in fields)


def _constant(field):
    return replace(field, sql=_literal(field, field.samples[0]))


def _literal(field, value):
    return f"'{value}'::{'numeric' if field.kind == 'number' else field.kind}"
