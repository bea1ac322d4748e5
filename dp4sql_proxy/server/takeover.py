"""Takes over a statement that reads exposed tables, at Bind: gets its answer, and binds a substitute."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.mirror.mirror import BUDGET, Login, Mirror
from dp4sql_proxy.mirror.resolver import PARSE_SETTINGS
from dp4sql_proxy.policy.types import quote_name
from dp4sql_proxy.release.answer import PostProcessing
from dp4sql_proxy.release.ports import Balance
from dp4sql_proxy.release.releaser import Releaser
from dp4sql_proxy.server.delivery import copy_statement, prepare_substitute
from dp4sql_proxy.server.faults import BadBind, PolicyChanged
from dp4sql_proxy.server.feed import Feed
from dp4sql_proxy.server.interrupt import Interrupt
from dp4sql_proxy.server.link import OWN, Link
from dp4sql_proxy.server.portals import Portal, Registry
from dp4sql_proxy.server.probe import Arguments, Probe
from dp4sql_proxy.server.service import Service
from dp4sql_proxy.server.settings import Values, as_decimal, statement_timeout, validate
from dp4sql_proxy.server.statements import CopyOut, Declare, ExecutePrepared, Explain, Kind, Select, Statement
from dp4sql_proxy.server.substitute import Shape, Substitute
from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.frontend import Bind, each_format

_SET_BALANCES = b"SELECT pg_catalog.set_config('dp4sql.balances', $1, true)"


@dataclass(frozen=True, slots=True)
class Analyst:
    name: str
    mirror: Mirror
    login: Login


class TakeOver:
    def __init__(
        self,
        service: Service,
        analyst: Analyst,
        link: Link,
        probe: Probe,
        interrupt: Interrupt,
        registry: Registry,
    ) -> None:
        self._service, self._analyst = service, analyst
        self._link, self._probe, self._interrupt, self._registry = link, probe, interrupt, registry
        self._feeds: set[Feed] = set()

    def watched(self, kind: Kind) -> Select | None:
        """The query within a statement, if it could be reading an exposed table or the budget."""
        match kind:
            case Select(names=names):
                return kind if names is None or names & self._service.edition.watched_names else None
            case Explain(body=body) | CopyOut(body=body) | Declare(body=body):
                return self.watched(body)
            case ExecutePrepared(name):
                target = self._registry.statement(name)
                return self.watched(target.kind) if target and isinstance(target.kind, Select) else None
        return None

    async def bind(
        self, statement: Statement, select: Select, bind: Bind, shift: int
    ) -> tuple[Portal, Bind] | None:
        """The portal, and the Bind that makes it. None if the mirror can answer the statement itself."""
        link, analyst, kind = self._link, self._analyst, statement.kind
        described = await self._describe(kind, select, bind, shift)
        if described is None:
            return None
        arguments, columns = described
        values = await self._probe.settings()
        self._interrupt.limit(statement_timeout(values))
        parse_settings = {name: values[name] for name in PARSE_SETTINGS}
        resolved = await self._interrupt.run(
            partial(
                analyst.mirror.resolve,
                select.sql,
                arguments.types,
                parse_settings,
                user=analyst.login.user,
            )
        )
        if resolved.tables.isdisjoint(self._service.edition.exposed):
            if BUDGET in resolved.tables:
                link.run(_SET_BALANCES, [_as_json(await self._service.ledger.balances(analyst.name))])
            return None

        query = Query(
            resolved,
            await self._probe.as_text(arguments, values),
            await self._probe.now(values) if resolved.reads_clock else None,
        )
        shape = await self._shape(columns, values)
        await self._rehearse(kind, shape, bind)
        answer = await self._answer(statement, select, query, shape, values)

        portal = Portal(kind, bind.result_formats, columns, pure=not resolved.impure)
        if (
            isinstance(answer, Feed)
            and isinstance(kind, Declare)
            and not answer.open
            and shape.has_binary_form
        ):
            answer = shape.holding(await answer.take())
        if isinstance(answer, Feed):
            portal.feed, answer = answer, shape.holding()
        return portal, Bind(bind.portal, OWN, self._prepare(kind, answer), (), bind.result_formats)

    async def sweep(self, parking: bool = False) -> None:
        """Frees the backing connections of results that no portal leads to any more."""
        if not self._feeds:
            return
        live = {portal.feed for portal in self._registry.portals.values()}
        for feed in list(self._feeds):
            if feed.open and feed in live:
                feed.parked |= parking
            else:
                self._feeds.discard(feed)
                self._service.feeds.pop(feed, None)
                await feed.close()

    async def _describe(
        self, kind: Kind, select: Select, bind: Bind, shift: int
    ) -> tuple[Arguments, tuple[backend.Column, ...]] | None:
        """The arguments of the query within a statement, and the columns of the result.

        This comes before any charge, since it fails after an earlier error and in an aborted transaction.
        """
        link = self._link
        outer = inner = link.describe(bind.statement)
        await self._probe.settings()
        types, outputs = outer.types, outer.columns
        value_formats = each_format(bind.value_formats, len(types))
        if len(bind.values) != len(types) or value_formats is None:
            return None  # the mirror will say what is wrong
        if outputs and each_format(bind.result_formats, len(outputs)) is None:
            raise BadBind(f"bind message's result formats do not fit the query's {len(outputs)} columns")
        arguments = Arguments(types, bind.values, value_formats)
        body = kind.body if isinstance(kind, Explain) else kind
        if isinstance(body, ExecutePrepared):
            inner = link.describe(body.name.encode(link.codec))
            await link.check()
            arguments = await self._probe.evaluate(body, inner.types)
        elif kind is not select:
            link.prepare(select.sql.encode(link.codec), types, shift=shift + select.start)
            inner = link.describe()
            await link.check()
            if inner.types != types:
                return None  # parameters in COPY, which the mirror will reject
        return arguments, outputs if inner is outer or isinstance(kind, Explain) else inner.columns

    async def _shape(self, columns: Sequence[backend.Column], values: Values) -> Shape:
        names = [column.name.decode(self._link.codec) for column in columns]
        return Shape(names, await self._probe.type_names(columns, values))

    async def _rehearse(self, kind: Kind, shape: Shape, bind: Bind) -> None:
        """Runs the wrapper round no rows, so that a fault of its own is found before the charge."""
        link = self._link
        if isinstance(kind, Declare | CopyOut):
            link.bind(self._prepare(kind, shape.holding()))
            link.execute()
            if isinstance(kind, Declare):
                link.run(f"CLOSE {quote_name(kind.name)}".encode(link.codec))
        if bind.portal and self._registry.portal(bind.portal):
            link.try_portal_name(bind.portal)
        await link.check()

    async def _answer(
        self, statement: Statement, select: Select, query: Query, shape: Shape, values: Values
    ) -> Substitute | Feed:
        service, name = self._service, self._analyst.name
        edition = service.edition
        if edition.mirror is not self._analyst.mirror:
            raise PolicyChanged
        settings = validate(values, edition.policy.queries)
        if isinstance(statement.kind, Explain):
            lines = await self._interrupt.run(
                partial(_explain, edition.releaser, statement.kind, query, settings)
            )
            return Feed(shape, settings.time_zone, rows=[(line,) for line in lines])

        await self.sweep()
        started = time.perf_counter()
        answer = await self._interrupt.run(
            partial(edition.releaser.answer, query, settings, name, select.sql)
        )
        service.metrics.answers.observe(time.perf_counter() - started)
        if answer.notice:
            self._link.client.send(backend.report("NOTICE", "00000", answer.notice, codec=self._link.codec))
        if isinstance(answer, PostProcessing):
            return shape.finish(answer)

        feed = Feed(shape, settings.time_zone, answer.chunks)
        self._feeds.add(feed)
        await self._interrupt.run(feed.read_if_small)
        service.quotas[name].claim_if_large(feed.size)
        if feed.open:
            service.check_room_for_result(name, self._feeds - {feed})
            service.feeds[feed] = name
        return feed

    def _prepare(self, kind: Kind, substitute: Substitute) -> tuple[bytes, ...]:
        if isinstance(kind, CopyOut):
            self._link.prepare(copy_statement(self._link, substitute, kind.tail))
            return ()
        return prepare_substitute(self._link, substitute, kind.head if isinstance(kind, Declare) else "")


async def _explain(releaser: Releaser, explain: Explain, query: Query, settings: Settings) -> list[str]:
    if explain.analyze:
        raise Unsupported(
            "EXPLAIN ANALYZE is not supported on exposed tables, since row counts and timings are private",
            "Use EXPLAIN, which is free.",
        )
    if explain.format not in ("text", "json"):
        raise Unsupported(f"EXPLAIN in {explain.format} format is not supported", "Use FORMAT TEXT or JSON.")
    explanation = await releaser.explain(query, settings)
    return (
        [json.dumps(explanation.document, indent=2)] if explain.format == "json" else list(explanation.lines)
    )


def _as_json(balances: Sequence[Balance]) -> bytes:
    """The rows of dp4sql.budget, which is a view over one setting."""

    def row(balance: Balance) -> Mapping[str, Fraction | str | None]:
        return {
            "protection": balance.protection,
            "epsilon_spent": balance.spent.epsilon,
            "epsilon_left": balance.left.epsilon,
            "delta_spent": balance.spent.delta,
            "delta_left": balance.left.delta,
            "analyst_spent": balance.analyst_spent,
            "allowance_left": balance.allowance_left,
        }

    return json.dumps([row(balance) for balance in balances], default=as_decimal).encode()
