"""Functions that give rows: generate_series, and the elements of an array."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from dp4sql_proxy.algebra.build import cast, constant, predicate
from dp4sql_proxy.algebra.coercion import unified_type
from dp4sql_proxy.algebra.ir import (
    Call,
    Case,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Relation,
    Select,
    Series,
)
from dp4sql_proxy.algebra.scalars import elements_of
from dp4sql_proxy.algebra.signatures import NTH, call, element_of, is_aggregate
from dp4sql_proxy.algebra.unpivoting import listed_rows
from dp4sql_proxy.algebra.walk import nodes, operands, reads
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import INT4, INT8, TEXT, UNKNOWN

_OPEN_END = "open end"  # stands for the last position, until the planner finds the query's own bound
_JSON_ELEMENT = {"jsonb_array_elements": "->", "jsonb_array_elements_text": "->>"}
_MOVED = "select list"  # the alias of a function that has been moved from there


def table_function(name: str, called: Expr) -> Select:
    """The function's column and then, for an array, each element's position."""
    position = Column("ordinality", INT8)
    match name, operands(called):
        case "generate_series", [start, stop, *step] if len(step) <= 1:
            column = Column(name, unified_type(start.type, stop.type))
            return Select(Series(column, start, stop, *(step or [constant(1, column.type)])), (column,))
        case "unnest", [array] if items := elements_of(array):
            columns = (Column(name, items[0].type), position)
            rows = [(item, constant(i, INT8)) for i, item in enumerate(items, 1)]
            return Select(listed_rows(columns, rows), columns)
        case "unnest", [array] if element_of(array.type):
            return _elements(name, position, call("cardinality", array), call(NTH, array, position))
        case _, [array] if name in _JSON_ELEMENT:
            index = cast(call("-", position, constant(1, INT8)), INT4)
            element = call(_JSON_ELEMENT[name], array, index)
            return _elements(name, position, call("jsonb_array_length", array), element)
        case _ if called.type != UNKNOWN:  # an ordinary function, which gives one row
            column = Column(name, called.type)
            return Select(listed_rows((column,), [(called,)]), (column,))
    raise unsupported_in_from(f"{name}()")


def open_ended(series: Series) -> str | None:
    """The function whose positions these are, if nothing ends them yet."""
    match series.stop:
        case Call(name, [Constant(function)]) if name == _OPEN_END:
            return function
    return None


def with_written_length(elements: Relation, beside: Relation) -> Relation:
    """Ends the positions of an array that the query has written out, in a column of the rows beside it."""
    match elements:
        case Extend(Filter(Series() as series, Call("<=", [_, Call("cardinality", [array])])) as present):
            computed = {c: e for node in nodes(beside) if isinstance(node, Extend) for c, e in node.outputs}
            if open_ended(series) and (items := _written(array, computed)) is not None:
                ended = replace(series, stop=constant(len(items), INT8))
                return replace(elements, input=replace(present, input=ended))
    return elements


def require_constant_bounds(relation: Relation) -> None:
    if isinstance(relation, Series) and reads(relation.start, relation.stop, relation.step):
        raise Unsupported(
            "generate_series needs constant bounds in a query on protected data",
            "Join to a series that covers all rows: JOIN generate_series(...) d ON d BETWEEN first AND last.",
        )


def unsupported_in_from(what: str) -> Unsupported:
    return Unsupported(
        f"{what} in FROM is not supported in a query on protected data",
        "Use tables, subqueries, VALUES, generate_series, unnest or jsonb_array_elements.",
    )


def move_to_from(tree: exp.Expr) -> None:
    """Turns `SELECT f(x) FROM t` into `SELECT v FROM t, f(x) v`, where the function's rows feed more work.

    One that only makes the final rows stays, since the mirror can run that as it is.
    """
    for select in list(tree.find_all(exp.Select)):
        found = [node for node in _own_nodes(select) if _gives_rows(node)]
        if len(set(found)) != 1 or not _can_move(select, found):
            continue
        names = exp.TableAlias(this=_name(_MOVED), columns=[_name("value")])
        item = exp.Lateral(this=found[0].copy(), alias=names)
        for node in found:
            node.replace(exp.Column(this=_name("value"), table=_name(_MOVED)))
        if select.args.get("from_"):
            select.append("joins", exp.Join(this=item))
        else:
            select.set("from_", exp.From(this=item))


def _elements(name: str, position: Column, length: Expr, element: Expr) -> Select:
    """Every row tries the same positions, so one person's long array cannot multiply the work."""
    one, value = constant(1, INT8), Column("element", element.type)
    positions = Series(position, one, Call(_OPEN_END, (constant(name, TEXT),), INT8), one)
    present = Filter(positions, predicate("<=", position, length))
    return Select(Extend(present, ((value, element),)), (value, position))


def _written(array: Expr, computed: Mapping[Column, Expr]) -> list[Expr] | None:
    """The elements that the array has unless it is NULL."""
    match array:
        case Column() if array in computed:
            return _written(computed[array], computed)
        case Case([(_, result)], Constant(None)):  # as an array of percentiles is lowered
            return _written(result, computed)
    return elements_of(array)


def _can_move(select: exp.Select, uses: Sequence[exp.Expr]) -> bool:
    """PostgreSQL expands the rows after grouping, windows and DISTINCT ON, unless they are grouped by."""
    function = uses[0]
    if function.find(exp.Query) or (function.name == "generate_series" and function.find(exp.Column)):
        return False
    if group := select.args.get("group"):
        return any(use.find_ancestor(exp.Group) is group for use in uses)
    distinct = select.args.get("distinct")
    return not (
        (select.parent is None and not distinct)
        or (distinct and distinct.args.get("on"))
        or select.args.get("having")
        or any(
            isinstance(node, exp.Window) or (isinstance(node, exp.Anonymous) and is_aggregate(node.name))
            for node in _own_nodes(select)
        )
    )


def _own_nodes(select: exp.Select) -> Iterator[exp.Expr]:
    """Those of the clauses in which such a function may stand, outside their subqueries."""
    clauses = (select.args.get(name) for name in ("group", "order", "distinct"))
    for clause in (*select.expressions, *filter(None, clauses)):
        yield from clause.walk(prune=lambda node: isinstance(node, exp.Query))


def _gives_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name in ("generate_series", "unnest", *_JSON_ELEMENT)


def _name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)
