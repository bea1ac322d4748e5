"""The statement that the mirror runs in place of the analyst's: it reads released values, and no table."""

from collections.abc import Sequence
from dataclasses import dataclass

from dp4sql_proxy.engines.tokens import replace_parameters
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import array_literal, quote_name, quote_text
from dp4sql_proxy.release.answer import PostProcessing, TextRow

TEXT_ARRAY_OID = 1009
# Text cannot be cast to these, and it is already what a client of the text format would get.
_ANONYMOUS = ("record", "record[]")


@dataclass(frozen=True, slots=True)
class Substitute:
    sql: str
    arrays: Sequence[str]  # the parameters, each a text[]

    def inlined(self) -> str:
        """For COPY, which takes no parameters."""
        return replace_parameters(
            self.sql, lambda n: f"({quote_text(self.arrays[n - 1])}::pg_catalog.text[])"
        )


@dataclass(frozen=True, slots=True)
class Shape:
    """The names and types that PostgreSQL gives a query's columns."""

    names: Sequence[str]
    types: Sequence[str]

    def finish(self, answer: PostProcessing) -> Substitute:
        aliases = [f"c{n}" for n in range(len(self.names))]
        outputs = ", ".join(
            f"{alias if type_name in _ANONYMOUS else f'{alias}::{type_name}'} AS {quote_name(name)}"
            for alias, name, type_name in zip(aliases, self.names, self.types, strict=True)
        )
        renamed = f"({', '.join(aliases)})" if aliases else ""
        # A projection keeps the order of its subquery.
        sql = f"SELECT {outputs} FROM ({answer.sql}) AS released{renamed}"
        return Substitute(sql, [array_literal(parameter) for parameter in answer.parameters])

    def holding(self, rows: Sequence[TextRow] = ()) -> Substitute:
        # A row with no columns still counts, so there is always one array.
        columns = list(zip(*rows, strict=True)) or [(None,) * len(rows)] * max(len(self.names), 1)
        unnests = ", ".join(f"pg_catalog.unnest(${n})" for n in range(1, len(columns) + 1))
        return self.finish(PostProcessing(f"SELECT * FROM ROWS FROM ({unnests})", columns, None))

    def as_text(self) -> "Shape":
        return Shape(self.names, ["pg_catalog.text"] * len(self.names))

    @property
    def has_binary_form(self) -> bool:
        return not any(type_name in _ANONYMOUS for type_name in self.types)

    def require_binary_form(self) -> None:
        if not self.has_binary_form:
            raise Unsupported(
                "a row value cannot be sent in binary format", "Cast it to text, or use to_json."
            )
