"""The statement that the mirror runs in place of the analyst's: it reads released values, and no table."""

from collections.abc import Sequence
from dataclasses import dataclass

from dp4sql_proxy.policy.types import quote_name, quote_text
from dp4sql_proxy.release.answer import PostProcessing, TextRow
from dp4sql_proxy.server.lexer import tokenize
from dp4sql_proxy.wire.values import array_literal

TEXT_ARRAY_OID = 1009
# Text cannot be cast to these, and it is already what a client of the text format would get.
_ANONYMOUS = ("record", "record[]")


@dataclass(frozen=True, slots=True)
class Substitute:
    sql: str
    arrays: Sequence[str]  # the parameters, each a text[]

    def inlined(self) -> str:
        """For COPY, which takes no parameters."""
        pieces: list[str] = []
        at = 0
        for token in tokenize(self.sql):
            if token.kind == "parameter":
                array = quote_text(self.arrays[int(token.value[1:]) - 1])
                pieces += self.sql[at : token.start], f"({array}::pg_catalog.text[])"
                at = token.end
        return "".join(pieces) + self.sql[at:]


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

    @property
    def has_binary_form(self) -> bool:
        return not any(type_name in _ANONYMOUS for type_name in self.types)
