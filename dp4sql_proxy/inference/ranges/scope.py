"""What is known of one row: bounds on its columns, narrowed by the conditions that it has passed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.inference.ranges import numbers, times
from dp4sql_proxy.inference.ranges.bounds import (
    ANYTHING,
    INFINITY,
    NOTHING,
    NULL,
    Bounds,
    between,
    exactly,
    hull,
)
from dp4sql_proxy.inference.ranges.literals import is_ordered, of_constant, of_type, stored
from dp4sql_proxy.policy.types import BOOL, FLOAT8, TEXT, SqlType

OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Each CASE within a condition is read several times, so past this depth its own conditions are ignored.
_MAX_DEPTH = 3
_MAX_COMPARISONS = 32


@dataclass(frozen=True, slots=True)
class Scope:
    known: Mapping[Expr, Bounds] = field(default_factory=dict)
    # True comparisons of two expressions, which carry whatever is learnt of one side over to the other.
    comparisons: tuple[tuple[Expr, str, Expr], ...] = ()
    is_possible: bool = True  # False once the conditions contradict each other
    depth: int = 0

    def bounds(self, expr: Expr) -> Bounds:
        computed = self._computed(expr) & of_type(expr.type)
        return computed & self.known[expr] if expr in self.known else computed

    def given(self, condition: Expr, truth: bool = True, or_null: bool = False) -> Scope:
        """For the rows where the condition has this truth value, or with `or_null` is NULL."""
        scope = replace(self, depth=self.depth + 1)._assume(condition, truth, or_null)
        for left, operator, right in (*scope.comparisons, *reversed(scope.comparisons)):
            scope = scope._compare(left, operator, right, or_null=False)
        return replace(scope, depth=self.depth)

    def defining(self, columns: Iterable[tuple[Column, Bounds]]) -> Scope:
        return replace(self, known={**self.known, **dict(columns)})

    def beside(self, other: Scope) -> Scope:
        comparisons = (*self.comparisons, *other.comparisons)[:_MAX_COMPARISONS]
        return Scope({**self.known, **other.known}, comparisons, self.is_possible and other.is_possible)

    def outcomes(self, case: Case) -> Iterator[tuple[Expr | None, Expr, Scope]]:
        """Each condition and result that a row can reach, with what is known of the rows that do."""
        rest, reads_conditions = self, self.depth < _MAX_DEPTH
        for condition, result in case.branches:
            taken = rest.given(condition) if reads_conditions else rest
            if taken.is_possible:
                yield condition, result, taken
            rest = rest.given(condition, False, or_null=True) if reads_conditions else rest
        if rest.is_possible:
            yield None, case.otherwise, rest

    # From operands to results.

    def _computed(self, expr: Expr) -> Bounds:
        match expr:
            case Column():
                return ANYTHING
            case Constant():
                return of_constant(expr)
            case Case():
                return hull(scope._as(result, expr.type) for _, result, scope in self.outcomes(expr))
            case Cast(operand, type):
                return self._as(operand, type)
            case Call("is null" | "is not distinct from" | "concat"):
                return Bounds()
            case Call("coalesce" | "least" | "greatest" as name, args, type):
                return _chosen(name, [self._as(arg, type) for arg in args])
            case Call("nullif", (value, excluded), type):
                rest = (
                    self._compare(value, "<>", excluded, or_null=True)
                    if self.depth < _MAX_DEPTH and not isinstance(value, Call)
                    else self
                )
                return rest._as(value, type).with_null()
        return self._strict(expr)

    def _strict(self, call: Call) -> Bounds:
        """A call that gives NULL when an operand is NULL."""
        operands = [self.bounds(arg) for arg in call.args]
        if any(operand.is_empty for operand in operands):
            return NULL if call.type.is_number and call.name not in _TAKES_NULL else ANYTHING
        values = [operand.with_null(False) for operand in operands]
        if call.type.is_float:
            values = [
                stored(v, call.type) if a.type.is_number and not a.type.is_float else v
                for a, v in zip(call.args, values, strict=True)
            ]
        result = times.of_call(call, values) or numbers.of_call(call, values)
        result = stored(result, call.type) & self._from_order(call)
        return result.with_null(result.nullable or any(operand.nullable for operand in operands))

    def _from_order(self, call: Call) -> Bounds:
        """What follows from the difference of two operands, and from knowing which is the greater."""
        match call:
            case Call("-" | "age", (left, right)) if call.type.is_number or call.type.name == "interval":
                for a, operator, b in self.comparisons:
                    if {a, b} == {left, right} and operator != "<>":
                        operator = operator if a == left else MIRRORED[operator]
                        return between(
                            -INFINITY if "<" in operator else 0,
                            INFINITY if ">" in operator else 0,
                            nullable=True,
                        )
            case Call("extract" | "date_part", (part, Call("-" | "age" as name, (end, start)) as elapsed)):
                if times.is_moment(end.type) and times.is_moment(start.type) and self.depth < _MAX_DEPTH:
                    difference = replace(self, depth=self.depth + 1).bounds(replace(elapsed, name="-"))
                    if name == "age":
                        difference = times.on_local_clock(difference, end.type) & self._from_order(elapsed)
                    return times.of_elapsed_field(times.field_of(part), difference, name == "age").with_null()
        return ANYTHING

    def _as(self, expr: Expr, type: SqlType) -> Bounds:
        return _converted(self.bounds(expr), expr.type, type)

    # From conditions to operands.

    def _assume(self, condition: Expr, truth: bool, or_null: bool) -> Scope:
        if not self.is_possible:
            return self
        match condition:
            case Call("not", (operand,)):
                return self._assume(operand, not truth, or_null)
            case Call("and" | "or" as name, parts) if (name == "and") == truth:
                scope = self
                for part in parts:
                    scope = scope._assume(part, truth, or_null)
                return scope
            case Call("and" | "or", parts):
                return self._either([self._assume(part, truth, or_null) for part in parts])
            case Call("is null", (operand,)):
                return self._narrow(operand, NULL if truth else Bounds())
            case Call("in", (operand, *items)) if truth:
                common = [_common_type(operand.type, item.type) for item in items]
                listed = hull(
                    _origin(self._as(item, type), operand.type, type)
                    for item, type in zip(items, common, strict=True)
                )
                if not (or_null and listed.nullable):
                    return self._narrow(operand, listed.with_null(or_null))
            case Call("is not distinct from", (operand, Constant("true" | "false" as text, type))) if (
                type == BOOL
            ):
                return self._assume(operand, (text == "true") == truth, not truth)
            case Call(operator, (left, right)) if operator in OPPOSITE:
                operator = operator if truth else OPPOSITE[operator]
                scope = self._compare(left, operator, right, or_null)
                if or_null or isinstance(left, Constant) or isinstance(right, Constant):
                    return scope
                return replace(
                    scope, comparisons=((left, operator, right), *scope.comparisons)[:_MAX_COMPARISONS]
                )
            case Column() | Constant():
                return self._narrow(condition, exactly(int(truth)).with_null(or_null))
            case Call("~~" | "~~*" | "!~~" | "!~~*" | "in", (operand, *_)) if not or_null:
                return self._narrow(operand, Bounds())
        return self

    def _either(self, alternatives: Sequence[Scope]) -> Scope:
        possible = [scope for scope in alternatives if scope.is_possible]
        if len(possible) <= 1:
            return possible[0] if possible else replace(self, is_possible=False)
        narrowed = {
            expr: hull(scope.known[expr] for scope in possible)
            for expr, bounds in possible[0].known.items()
            if bounds is not self.known.get(expr) and all(expr in scope.known for scope in possible)
        }
        return replace(self, known={**self.known, **narrowed})

    def _compare(self, left: Expr, operator: str, right: Expr, or_null: bool) -> Scope:
        common = _common_type(left.type, right.type)
        a, b = self._as(left, common), self._as(right, common)
        scope = self
        for side, own, relation, other in ((left, a, operator, b), (right, b, MIRRORED[operator], a)):
            # Where the other side may be NULL, a comparison that is not false says nothing of this one.
            if not (or_null and other.nullable):
                allowed = _allowed(own, relation, other)
                scope = scope._narrow(side, _origin(allowed, side.type, common).with_null(or_null))
        return scope

    def _narrow(self, expr: Expr, allowed: Bounds) -> Scope:
        before = self.bounds(expr)
        after = before & allowed
        if after == NOTHING:
            return replace(self, is_possible=False)
        if after == before or isinstance(expr, Constant):
            return self
        scope = replace(self, known={**self.known, expr: after})
        origin = None if after.is_empty else self._operand_bounds(expr, after.with_null(False))
        # A cast or a call may give NULL for a value that it cannot take, so NULL says nothing of its operand.
        if origin is None or (after.nullable and not _is_total(expr)):
            return scope
        return scope._narrow(origin[0], origin[1].with_null(after.nullable))

    def _operand_bounds(self, expr: Expr, result: Bounds) -> tuple[Expr, Bounds] | None:
        match expr:
            case Cast(operand, type):
                return operand, _origin(result, operand.type, type)
            case Call("abs" | "@", (operand,)):
                return operand, between(-result.high, result.high)
            case Call("+" | "-" as name, (operand, Constant() as offset), type) if not type.is_float:
                if type.is_number == operand.type.is_number == offset.type.is_number is True:
                    return operand, result - of_constant(offset) if name == "+" else result + of_constant(
                        offset
                    )
            case Call():
                return times.origin(expr, result)
        return None


_TAKES_NULL = frozenset({"num_nulls", "num_nonnulls"})


def is_exact_cast(source: SqlType, target: SqlType) -> bool:
    """Whether the cast loses nothing, so that casting back gives the value again."""
    if target.modifiers or target.labels is not None:
        return source == target
    if source.is_integer:
        return (
            target.name == "numeric"
            or (target.is_integer and target.name >= source.name)
            or (target == FLOAT8 and source.name != "int8")
        )
    widenings = {
        ("float4", "float8"),
        ("date", "timestamp"),
        ("varchar", "text"),
        ("bpchar", "text"),
        ("text", "varchar"),
    }
    return (
        source.name == target.name
        or (source.name, target.name) in widenings
        or (source.labels is not None and target == TEXT)
    )


def _is_total(expr: Expr) -> bool:
    return isinstance(expr, Cast) and is_exact_cast(expr.operand.type, expr.type)


def _chosen(name: str, operands: Sequence[Bounds]) -> Bounds:
    """COALESCE, LEAST and GREATEST give one of their operands, and pass over NULLs."""
    certain = [operand for operand in operands if not operand.nullable]
    if not certain:
        return hull(operands)
    if name == "coalesce":
        return hull(operands[: operands.index(certain[0]) + 1]).with_null(False)
    if name == "least":
        return hull(operands) & Bounds(high=min(operand.high for operand in certain))
    return hull(operands) & Bounds(low=max(operand.low for operand in certain))


def _allowed(own: Bounds, operator: str, other: Bounds) -> Bounds:
    """The values of `own` that stand in this relation to some value of `other`."""
    if other.is_empty or own.is_empty:
        return NOTHING
    low, high = own.low, own.high
    if operator in ("=", ">", ">="):
        low = max(low, other.low)
    if operator in ("=", "<", "<="):
        high = min(high, other.high)
    allowed = between(low, high, own.step)
    # A strict comparison cuts an end off, and the next value lies a step further in.
    cuts_low = operator == ">" or (operator == "<>" and other.point is not None)
    cuts_high = operator == "<" or (operator == "<>" and other.point is not None)
    if allowed.point is not None and (
        (cuts_low and allowed.low == other.low) or (cuts_high and allowed.high == other.high)
    ):
        return NOTHING
    gap = own.step or 0
    low = allowed.low + gap if cuts_low and allowed.low == other.low else allowed.low
    high = allowed.high - gap if cuts_high and allowed.high == other.high else allowed.high
    return between(low, high, own.step)


def _common_type(a: SqlType, b: SqlType) -> SqlType:
    """The type in which PostgreSQL compares two values."""
    if a.is_number and b.is_number:
        return FLOAT8 if a.is_float or b.is_float else SqlType("numeric")
    if times.is_moment(a) and times.is_moment(b):
        return SqlType(max(a.name, b.name))
    return a


def _converted(bounds: Bounds, source: SqlType, target: SqlType) -> Bounds:
    if source == target or bounds.is_empty:
        return bounds
    if times.is_moment(source) and times.is_moment(target):
        return times.convert(bounds, source, target).with_null(bounds.nullable)
    if (source.is_number or source == BOOL) and target.is_number:
        return numbers.of_cast(bounds, source, target)
    # Text may not be readable as the target type, and then the cast gives NULL.
    return Bounds(
        nullable=bounds.nullable
        or (source.is_text and not target.is_text)
        or not (target.is_text or is_ordered(target))
    )


def _origin(result: Bounds, source: SqlType, target: SqlType) -> Bounds:
    """Where a value must lie for its cast to lie within these bounds."""
    if source == target or result.is_empty:
        return result
    if times.is_moment(source) and times.is_moment(target):
        origin = times.before_cast(result, source, target)
    elif not (source.is_number and target.is_number):
        origin = Bounds()
    elif is_exact_cast(source, target):
        origin = result
    else:
        # The cast rounds to a grid, or to no fewer significant digits than these.
        half_step = of_type(target).step or 0
        error = exactly(1) + between(-_ROUNDING, _ROUNDING) * exactly(
            10**9 if "float4" in (source.name, target.name) else 1
        )
        origin = (result + between(-half_step, half_step) / exactly(2)) * (
            error if source.is_float or target.is_float else exactly(1)
        )
    return origin.with_null(result.nullable)


_ROUNDING = Fraction(1, 10**14)
