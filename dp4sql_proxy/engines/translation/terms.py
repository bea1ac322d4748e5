"""A translated expression, and the words that an engine has for building one."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from fractions import Fraction

from dp4sql_proxy.algebra.casts import INTEGER_BITS
from dp4sql_proxy.algebra.signatures import element_of, kind
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.policy.types import SqlType

Bound = int | Fraction

DIGITS = 38  # of a DECIMAL
_LONGEST_SQL = 4_000_000
_SHORT_SQL = 400  # quicker to repeat than to bind to a name


@dataclass(frozen=True, slots=True)
class Term:
    """SQL that cannot raise. A numeric is a DECIMAL just wide enough for `low`, `high` and `scale`."""

    sql: str
    type: SqlType
    low: Bound = 0
    high: Bound = 0
    scale: int = 0
    nullable: bool = True
    text: str | None = None  # of a constant
    padded: bool = True  # PostgreSQL too would print `scale` decimals
    exact: bool = False  # comes from a clamp, so arithmetic on it may lose nothing: see `decimals`
    summed: bool = False  # its bounds hold for its sum over all the relation's rows

    @property
    def kind(self) -> str:
        return "text" if self.type.is_text else kind(self.type)

    @property
    def size(self) -> Bound:
        return max(-self.low, self.high)

    @property
    def whole(self) -> int:
        """Digits before the point."""
        return len(str(math.floor(self.size)))


def any_term(sql: str, type: SqlType, nullable: bool = True) -> Term:
    """Any value of the type. A numeric must have its modifiers."""
    if type.is_integer:
        limit = 2 ** INTEGER_BITS[type.name]
        return Term(sql, type, -limit, limit - 1, nullable=nullable)
    if kind(type) == "numeric" and type.modifiers:
        precision, scale = type.modifiers
        size = Fraction(10**precision - 1, 10**scale)
        return Term(sql, type, -size, size, scale, nullable)
    return Term(sql, type, nullable=nullable)


@dataclass(frozen=True, slots=True, eq=False)
class Vocabulary:
    engine: str
    types: Mapping[str, str]
    # Templates for str.format, by the name of a primitive, or by a call's name and its arguments' kinds.
    templates: Mapping[str, str]
    zones: frozenset[str] = frozenset()  # the named time zones that the engine knows
    most_branches: float = math.inf  # in one expression


@dataclass(frozen=True, slots=True)
class Writer:
    """What one statement is written under."""

    vocabulary: Vocabulary
    zone: tzinfo = UTC
    room: int = DIGITS  # the most digits that a clamped value keeps
    numbers: Iterator[int] = field(default_factory=itertools.count)  # for the names that `let` makes

    def knows(self, primitive: str) -> bool:
        return primitive in self.vocabulary.templates

    def spell(self, primitive: str, *operands: Term | str | int) -> str:
        if not self.knows(primitive):
            raise self.refusal(primitive)
        texts = [operand.sql if isinstance(operand, Term) else operand for operand in operands]
        sql = self.vocabulary.templates[primitive].format(*texts)
        # Some templates repeat an operand, which nesting would multiply.
        if len(sql) > _LONGEST_SQL and primitive != "rows":
            raise _too_large()
        return sql

    def let(self, operand: str, body: Callable[[str], str]) -> str:
        """For a `body` that repeats its operand, on an engine that would compile each copy."""
        if len(operand) <= _SHORT_SQL or not self.knows("let"):
            return body(operand)
        name = f"x{next(self.numbers)}"
        return self.spell("let", operand, name, body(name))

    def compilable(self, x: Term) -> Term:
        if sum(map(x.sql.count, ("IF(", "WHEN "))) > self.vocabulary.most_branches:
            raise _too_large()
        return x

    def type_name(self, type: SqlType) -> str:
        if (element := element_of(type)) and self.knows("write array"):
            return f"{self.type_name(element)}[]"
        if kind(type) == "enum":
            return self.spell("enum", ", ".join(map(literal, type.labels or ())))
        if kind(type) not in self.vocabulary.types:
            raise self.refusal(f"the type {type.name}")
        return self.vocabulary.types[kind(type)]

    def value(self, x: Term) -> Term:
        """Refuses a constant that has only its text, such as an interval of months on some engines."""
        if not x.sql:
            raise self.refusal(f"the {x.type.name} {x.text} as a value")
        return x

    def refusal(self, construct: str, hint: str | None = None) -> Unsupported:
        engine = self.vocabulary.engine
        return Unsupported(
            f"{construct} is not supported on {engine}, which cannot give it PostgreSQL's meaning",
            hint or "Apply it to the aggregated result instead, or see docs/engines.md for what is.",
        )


def _too_large() -> LimitExceeded:
    return LimitExceeded(
        "an expression is too large for the backing database", "Split it into simpler parts."
    )


def literal(text: str) -> str:
    """A string in standard SQL, where a backslash is an ordinary character."""
    return "'" + text.replace("'", "''") + "'"
