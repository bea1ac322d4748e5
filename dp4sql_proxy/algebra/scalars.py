"""Lowers scalar expressions from the deparser's tree to the IR.

Besides the calls that `ir.Call` names, this makes `array`, `row`, `subscript`, `slice`, `collate` (the
collation's name comes second), `= any` and its like over an array that is not a constant, and, around an
argument, `variadic` and `named` (the name comes second).
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dp4sql_proxy.algebra.build import FALSE, TRUE, all_of, any_of, not_, not_null
from dp4sql_proxy.algebra.casts import cast_to_name, fold_cast, parse_type
from dp4sql_proxy.algebra.dialect import COMPARISON_NODES
from dp4sql_proxy.algebra.ir import Call, Case, Cast, Constant, Expr
from dp4sql_proxy.algebra.literals import read_array
from dp4sql_proxy.algebra.scope import unwrapped
from dp4sql_proxy.algebra.signatures import (
    WINDOW_FUNCTIONS,
    call,
    common_type,
    element_of,
    is_aggregate,
    plain,
)
from dp4sql_proxy.algebra.spellings import lower_function
from dp4sql_proxy.algebra.walk import operands, subexpressions
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.policy.types import BOOL, INT4, NUMERIC, TEXT, UNKNOWN, SqlType

# Some syntax repeats an operand. Nested, that would grow exponentially.
MAX_REPEATED_NODES = 50_000

Special = Callable[[exp.Expr], Expr | None]
_OPERATOR_NAMES = {node: name for name, node in COMPARISON_NODES.items()}


@dataclass(frozen=True, slots=True)
class Context:
    enums: tuple[SqlType, ...] = ()
    now: str | None = None  # Query.now


def lower_scalar(node: exp.Expr, special: Special, context: Context | None = None) -> Expr:
    """`special` is asked first about every node, and answers for columns, subqueries and aggregates."""
    try:
        return _Lowering(special, context or Context()).lower(node)
    except RecursionError:
        raise LimitExceeded("an expression is nested too deeply", "Split it into simpler parts.") from None


def operator_name(node: exp.Expr) -> str | None:
    return node.args["operator"] if isinstance(node, exp.Operator) else _OPERATOR_NAMES.get(type(node))  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class _Lowering:
    special: Special
    context: Context

    def lower(self, node: exp.Expr) -> Expr:
        node = unwrapped(node)
        if (answer := self.special(node)) is not None:
            return answer
        if (name := operator_name(node)) is not None:
            return self.operator(name, node.this, node.expression)
        match node:
            case exp.Literal() if node.is_string:
                return Constant(node.this, TEXT)
            case exp.Literal():
                # Any number but a plain integer or decimal comes as a string with a cast.
                return Constant(node.this, NUMERIC if "." in node.this else INT4)
            case exp.Boolean():
                return TRUE if node.this else FALSE
            case exp.Null():
                return Constant(None, TEXT)
            case exp.Cast():
                return self.cast(node.this, node.args["to"].name)
            case exp.And():
                return all_of(self.each([node.this, node.expression]))
            case exp.Or():
                parts = self.each([node.this, node.expression])
                return any_of(arg for part in parts for arg in _disjuncts(part))
            case exp.Not():
                return _negate(self.lower(node.this))
            case exp.Is():
                return self.test(node)
            case exp.NullSafeNEQ():
                return not_(call("is not distinct from", *self.each([node.this, node.expression])))
            case exp.Case():
                return self.case(node)
            case exp.Anonymous() if not is_aggregate(node.name) and node.name not in WINDOW_FUNCTIONS:
                return lower_function(node.name, self.each(node.expressions), self.context.now)
            case exp.Array() if not any(_is_bare_query(item) for item in node.expressions):
                return call("array", *self.each(node.expressions))
            case exp.Tuple():
                return call("row", *self.each(node.expressions))
            case exp.Bracket():
                return self.subscript(node)
            case exp.Collate():
                return call("collate", self.lower(node.this), Constant(node.expression.name, TEXT))
            case exp.Variadic():
                return Call("variadic", (self.lower(node.this),), UNKNOWN)
            case exp.Kwarg():
                return Call("named", (self.lower(node.expression), Constant(node.this.name, TEXT)), UNKNOWN)
        raise _unsupported(node)

    def each(self, nodes: Sequence[exp.Expr]) -> list[Expr]:
        return [self.lower(node) for node in nodes]

    def cast(self, operand: exp.Expr, type_name: str) -> Expr:
        if isinstance(operand, exp.Literal) and operand.is_string:
            # Not a conversion from text: this is how a constant of any type is written.
            type = plain(parse_type(type_name, self.context.enums))
            if type == UNKNOWN:
                return Constant(operand.this, TEXT)
            return cast_to_name(Constant(operand.this, type), type_name, self.context.enums)
        lowered = self.lower(operand)
        return lowered if type_name == "unknown" else cast_to_name(lowered, type_name, self.context.enums)

    def operator(self, name: str, left: exp.Expr | None, right: exp.Expr) -> Expr:
        if left is None:
            return call(name, self.lower(right))
        if isinstance(right, exp.Any | exp.All):
            if isinstance(right.this, exp.Subquery):
                raise _unsupported(right)
            return _quantify(name, isinstance(right, exp.Any), self.lower(left), self.lower(right.this))
        left, right = unwrapped(left), unwrapped(right)
        if isinstance(left, exp.Tuple) and isinstance(right, exp.Tuple) and name in COMPARISON_NODES:
            return _compare_rows(name, self.each(left.expressions), self.each(right.expressions))
        return lower_function(name, self.each([left, right]), self.context.now)

    def test(self, node: exp.Is) -> Expr:
        subject = unwrapped(node.this)
        if isinstance(node.expression, exp.Boolean):
            holds = self.lower(subject)
            return call("coalesce", holds if node.expression.this else not_(holds), FALSE)
        fields = self.each(subject.expressions if isinstance(subject, exp.Tuple) else [subject])
        return all_of(
            not_null(field) if node.args.get("negate") else call("is null", field) for field in fields
        )

    def case(self, node: exp.Case) -> Expr:
        arms = node.args["ifs"]
        tests = self.each([arm.this for arm in arms])
        if node.this is not None:
            subject = _repeatable(self.lower(node.this), len(arms))
            tests = [call("=", subject, value) for value in tests]
        results = self.each([arm.args["true"] for arm in arms])
        default = node.args.get("default")
        otherwise = Constant(None, results[0].type) if default is None else self.lower(default)
        type = common_type(result.type for result in (*results, otherwise))
        return Case(tuple(zip(tests, results, strict=True)), otherwise, type)

    def subscript(self, node: exp.Expr) -> Expr:
        indexes: list[exp.Expr] = []
        while isinstance(node, exp.Bracket):
            indexes.insert(0, node.expressions[0])
            node = node.this
        container = self.lower(node)
        match indexes:
            case [exp.Literal(this="1")] if _is_match(container):
                return call("substring", *operands(container))
            case [exp.Slice() as bounds]:
                # A slice stops at the array's own bounds.
                low = self.lower(bounds.this) if bounds.this else Constant(str(-(2**31)), INT4)
                high = self.lower(bounds.expression) if bounds.expression else Constant(str(2**31 - 1), INT4)
                return Call("slice", (container, low, high), container.type)
        if container.type.name == "jsonb":
            return call("#>", container, call("array", *(fold_cast(key, TEXT) for key in self.each(indexes))))
        return call("subscript", container, *self.each(indexes))


def _is_match(expr: Expr) -> bool:
    """regexp_match(s, pattern), whose first element is substring(s FROM pattern)."""
    return isinstance(expr, Call) and expr.name == "regexp_match" and len(expr.args) == 2


def _is_bare_query(node: exp.Expr) -> bool:
    """Tells ARRAY(SELECT ...) from ARRAY[(SELECT ...)]."""
    return isinstance(node, exp.Query | exp.Values) and not isinstance(node, exp.Subquery)


def _disjuncts(condition: Expr) -> tuple[Expr, ...]:
    return condition.args if isinstance(condition, Call) and condition.name == "or" else (condition,)


def _negate(condition: Expr) -> Expr:
    return condition.args[0] if isinstance(condition, Call) and condition.name == "not" else not_(condition)


def _quantify(name: str, is_any: bool, operand: Expr, array: Expr) -> Expr:
    """`operand name ANY (array)`, or ALL."""
    if isinstance(array, Constant) and array.text is None:
        return Constant(None, BOOL)
    elements = elements_of(array)
    if elements is None:
        return call(f"{name} {'any' if is_any else 'all'}", operand, array)
    if elements and (name, is_any) in (("=", True), ("<>", False)):
        among = call("in", operand, *elements)
        return among if is_any else not_(among)
    operand = _repeatable(operand, len(elements))
    return (any_of if is_any else all_of)(call(name, operand, element) for element in elements)


def elements_of(array: Expr) -> list[Expr] | None:
    """None unless the array is written out in the query."""
    element = element_of(array.type)
    match array:
        case Constant(str(text)) if element and element.name != "box":  # boxes have another delimiter
            return [Constant(item, element) for item in read_array(text)]
        case Call("array", items) if element and not any(element_of(item.type) for item in items):
            return None if any(item.type == UNKNOWN for item in items) else list(items)
        case Cast(inner) if element and (inner_elements := elements_of(inner)) is not None:
            return [fold_cast(item, element) for item in inner_elements]
    return None


def _compare_rows(name: str, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    pairs = [(_repeatable(a, 2), _repeatable(b, 2)) for a, b in zip(left, right, strict=True)]
    if name in ("=", "<>"):
        return (all_of if name == "=" else any_of)(call(name, a, b) for a, b in pairs)
    # The first pair that is not equal decides, and gives NULL if it holds a NULL.
    result: Expr = call(name, *pairs[-1])
    for a, b in reversed(pairs[:-1]):
        result = Case(((call("=", a, b), result),), call(name, a, b), BOOL)
    return result


def _repeatable(expr: Expr, times: int) -> Expr:
    allowed = max(MAX_REPEATED_NODES // max(times, 1), 2)
    if next(itertools.islice(subexpressions(expr), allowed, None), None) is not None:
        raise LimitExceeded(
            f"an operand of CASE, ANY or a row comparison expands to more than {MAX_REPEATED_NODES} terms",
            "Nest fewer of them inside one another.",
        )
    return expr


def _unsupported(node: exp.Expr) -> Unsupported:
    words = re.sub(r"(?<=.)(?=[A-Z])", " ", type(node).__name__).lower()
    construct = f"{node.name}()" if isinstance(node, exp.Anonymous) else f"this kind of expression ({words})"
    return Unsupported(f"{construct} is not supported here", "See docs/functions.md for what is.")
