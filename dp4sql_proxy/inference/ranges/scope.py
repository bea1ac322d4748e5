"""What is known of one row: bounds on its columns, narrowed by the conditions that it has passed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dp4sql_proxy.algebra.build import FALSE, TRUE, predicate
from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.signatures import OPPOSITE
from dp4sql_proxy.algebra.walk import subexpressions
from dp4sql_proxy.inference.ranges import numbers, times
from dp4sql_proxy.inference.ranges.bounds import ANYTHING, NOTHING, NULL, Bounds, between, exactly, hull
from dp4sql_proxy.inference.ranges.casts import after_cast, before_cast, compared_as
from dp4sql_proxy.inference.ranges.literals import of_constant, of_type, stored
from dp4sql_proxy.policy.types import INTERVAL, UNKNOWN, SqlType

MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# A CASE within a condition is read several times, so past this depth its own conditions are ignored.
_MAX_DEPTH = 2
# Each new condition goes over them all. Forgetting one only widens a range.
_MAX_COMPARISONS = 32


class Comparison(NamedTuple):
    """It is true, or with `or_null` it is true unless a side is NULL."""

    left: Expr
    operator: str
    right: Expr
    or_null: bool = True

    @property
    def condition(self) -> Expr:
        compared = predicate(self.operator, self.left, self.right)
        return predicate("coalesce", compared, TRUE) if self.or_null else compared


@dataclass(frozen=True, slots=True)
class Scope:
    known: Mapping[Expr, Bounds] = field(default_factory=dict)
    # Comparisons of two expressions, which carry whatever is learnt of one side over to the other.
    comparisons: tuple[Comparison, ...] = ()
    # Tighter bounds on a column, which hold once some other columns are known not to be NULL.
    provided: Mapping[Column, tuple[Sequence[Column], Bounds]] = field(default_factory=dict)
    is_possible: bool = True  # False once the conditions contradict each other
    depth: int = 0

    def bounds(self, expr: Expr) -> Bounds:
        if isinstance(expr, Constant):
            return of_constant(expr)
        computed = self._computed(expr) & of_type(expr.type)
        known = self.known.get(expr)
        return computed if known is None else computed & known

    def given(self, condition: Expr, truth: bool = True, or_null: bool = False) -> Scope:
        """For the rows where the condition has this truth value, or with `or_null` is NULL."""
        scope = replace(self, depth=self.depth + 1)._assume(condition, truth, or_null)
        for known in (*scope.comparisons, *reversed(scope.comparisons)):
            if any(
                scope.known.get(part) is not self.known.get(part)
                for part in subexpressions(known.left, known.right)
            ):
                scope = scope._compare(*known)
        return replace(scope, depth=self.depth)

    def defining(self, columns: Iterable[tuple[Column, Bounds]]) -> Scope:
        return replace(self, known={**self.known, **dict(columns)})

    def beside(self, other: Scope) -> Scope:
        return Scope(
            {**self.known, **other.known},
            (*self.comparisons, *other.comparisons)[:_MAX_COMPARISONS],
            {**self.provided, **other.provided},
            self.is_possible and other.is_possible,
        )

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

    def _computed(self, expr: Column | Call | Cast | Case) -> Bounds:
        match expr:
            case Column():
                needed, bounds = self.provided.get(expr, ((), ANYTHING))
                return ANYTHING if any(self.bounds(column).nullable for column in needed) else bounds
            case Case():
                return hull(scope._as(result, expr.type) for _, result, scope in self.outcomes(expr))
            case Cast(operand, type):
                return self._as(operand, type)
            case Call("is null" | "is not distinct from" | "concat"):
                return Bounds()
            case Call("coalesce" | "least" | "greatest" as name, args, type):
                return _chosen(name, [self._as(arg, type) for arg in args])
            case Call("nullif", (value, excluded), type):
                kept, other = self.bounds(value), self.bounds(excluded)
                if other.point is not None and not other.nullable and value.type.name == excluded.type.name:
                    kept &= _allowed(kept, "<>", other)
                return after_cast(kept, value.type, type).with_null()
        return ANYTHING if expr.type == UNKNOWN else self._strict(expr)

    def _strict(self, call: Call) -> Bounds:
        operands = [self.bounds(arg) for arg in call.args]
        if any(operand.is_empty for operand in operands):
            # Some functions of booleans, text and arrays make something of a NULL, but none of these do.
            return NULL if call.type.is_number or times.is_moment(call.type) else ANYTHING
        values = [operand.with_null(False) for operand in operands]
        result = stored(times.of_call(call, values) or numbers.of_call(call, values), call.type)
        nullable = result.nullable or any(operand.nullable for operand in operands)
        return (result & self._sign(call)).with_null(nullable) & self._elapsed_field(call)

    def _sign(self, call: Call) -> Bounds:
        """A difference has the sign that a comparison of its operands gives it."""
        if call.name in ("-", "age") and (call.type.is_number or call.type == INTERVAL):
            for left, operator, right, _ in self.comparisons:
                if call.args in ((left, right), (right, left)):
                    operator = operator if call.args[0] == left else MIRRORED[operator]
                    return _allowed(Bounds(), operator, exactly(0))
        return Bounds()

    def _elapsed_field(self, call: Call) -> Bounds:
        match call:
            case Call("extract" | "date_part", (part, Call("-" | "age" as name, (end, _)) as elapsed)):
                if times.is_moment(end.type) and elapsed.type == INTERVAL and self.depth < _MAX_DEPTH:
                    seconds = replace(self, depth=self.depth + 1).bounds(replace(elapsed, name="-"))
                    if name == "age":
                        seconds = times.on_local_clock(seconds, end.type) & self._sign(elapsed)
                    return times.of_elapsed_field(times.field_of(part), seconds, name == "age").with_null()
        return ANYTHING

    def _as(self, expr: Expr, type: SqlType) -> Bounds:
        return after_cast(self.bounds(expr), expr.type, type)

    # From conditions to operands.

    def _assume(self, condition: Expr, truth: bool, or_null: bool) -> Scope:
        if not self.is_possible:
            return self
        match condition:
            case Call("not", (operand,)):
                return self._assume(operand, not truth, or_null)
            case Call("coalesce", (operand, otherwise)) if otherwise in (TRUE, FALSE):
                return self._assume(operand, truth, or_null=(otherwise == TRUE) == truth)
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
                listed = hull(self._equal_to(item, operand.type) for item in items)
                if not (or_null and listed.nullable):
                    return self._narrow(operand, listed.with_null(or_null))
            case Call(operator, (left, right)) if operator in OPPOSITE:
                operator = operator if truth else OPPOSITE[operator]
                scope = self._compare(left, operator, right, or_null)
                if isinstance(left, Constant) or isinstance(right, Constant):
                    return scope
                comparisons = (Comparison(left, operator, right, or_null), *scope.comparisons)
                return replace(scope, comparisons=comparisons[:_MAX_COMPARISONS])
            case Column() | Constant():
                return self._narrow(condition, exactly(int(truth)).with_null(or_null))
            case Call("~~" | "~~*" | "!~~" | "!~~*" | "in", (operand, *_)) if not or_null:
                return self._narrow(operand, Bounds())
        return self

    def _equal_to(self, item: Expr, type: SqlType) -> Bounds:
        common = compared_as(type, item.type)
        return before_cast(self._as(item, common), type, common)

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
        common = compared_as(left.type, right.type)
        a, b = self._as(left, common), self._as(right, common)
        scope = self
        for side, own, relation, other in ((left, a, operator, b), (right, b, MIRRORED[operator], a)):
            # Where the other side may be NULL, a comparison that may be NULL says nothing of this one.
            if not (or_null and other.nullable):
                allowed = before_cast(_allowed(own, relation, other), side.type, common)
                scope = scope._narrow(side, allowed.with_null(or_null))
        return scope

    def _narrow(self, expr: Expr, allowed: Bounds) -> Scope:
        before = self.bounds(expr)
        after = before & allowed
        if after == NOTHING:
            return replace(self, is_possible=False)
        if after == before or isinstance(expr, Constant):
            return self
        scope = replace(self, known={**self.known, expr: after})
        # A cast or a call gives NULL for a value that it cannot take, so NULL tells us nothing.
        origin = None if after.nullable and uncast(expr) is expr else _origin(expr, after)
        return scope if origin is None else scope._narrow(origin[0], origin[1].with_null(after.nullable))


def _origin(expr: Expr, result: Bounds) -> tuple[Expr, Bounds] | None:
    """An operand, and where it must lie for the expression to lie within these bounds."""
    match expr:
        case Cast(operand, type):
            return operand, before_cast(result, operand.type, type)
        case Call("abs" | "@", (operand,)):
            return operand, between(-result.high, result.high)
        case Call("+" | "-" as name, (operand, Constant() as offset), type):
            if all(t.is_number and not t.is_float for t in (type, operand.type, offset.type)):
                return operand, result - (of_constant(offset) if name == "+" else -of_constant(offset))
        case Call():
            return times.origin(expr, result)
    return None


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
    if other.is_empty or (operator == "<>" and other.point is None):
        return NOTHING if other.is_empty else own.with_null(False)
    low = max(own.low, other.low) if operator in ("=", ">", ">=") else own.low
    high = min(own.high, other.high) if operator in ("=", "<", "<=") else own.high
    allowed = between(low, high, own.step)
    # A strict comparison cuts an end off, and the next value lies a step further in.
    cuts_low = operator in (">", "<>") and allowed.low == other.low
    cuts_high = operator in ("<", "<>") and allowed.high == other.high
    if allowed.point is not None and (cuts_low or cuts_high):
        return NOTHING
    gap = own.step or 0
    return between(allowed.low + gap * cuts_low, allowed.high - gap * cuts_high, own.step)
