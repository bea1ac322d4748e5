"""GET /health and GET /metrics, for the curator's monitoring. Analysts have no need to reach them."""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.ledger.books import Account
from dp4sql_proxy.release.ports import Engine
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.service import Service

_SECONDS = 5


class Monitor:
    def __init__(self, service: Service, engine: Engine) -> None:
        self._service, self._engine = service, engine

    def protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(limits.LOGIN_MESSAGE_BYTES), self._respond)

    async def _respond(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _SECONDS)
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            writer.close()
            return
        match request.split(maxsplit=2):
            case [b"GET", b"/health", _]:
                status, kind, body = await self._health()
            case [b"GET", b"/metrics", _]:
                status, kind, body = await self._metrics()
            case _:
                status, kind, body = HTTPStatus.NOT_FOUND, "text/plain", b"Try /health or /metrics.\n"
        head = (
            f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
        )
        writer.write(head.encode() + b"\r\n\r\n" + body)
        writer.close()

    async def _health(self) -> tuple[HTTPStatus, str, bytes]:
        service = self._service
        checks = {
            "database": self._open_snapshot(),
            "ledger": service.ledger.accounts(),
            "mirror": service.edition.mirror.admit("dp4sql health"),
        }
        states = dict(zip(checks, await asyncio.gather(*map(_state, checks.values())), strict=True))
        status = HTTPStatus.OK if {*states.values()} == {"ok"} else HTTPStatus.SERVICE_UNAVAILABLE
        return status, "application/json", json.dumps(states).encode() + b"\n"

    async def _open_snapshot(self) -> None:
        async with self._engine.snapshot(self._service.edition.policy, "UTC"):
            pass

    async def _metrics(self) -> tuple[HTTPStatus, str, bytes]:
        metrics = self._service.metrics
        accounts: Sequence[Account] = ()
        with suppress(Refusal):
            accounts = await self._service.ledger.accounts()
        metrics.budget.clear()
        for account in accounts:
            for part, cost in (("spent", account.spent), ("left", account.left)):
                metrics.budget.labels(account.name, "epsilon", part).set(float(cost.epsilon))
                metrics.budget.labels(account.name, "delta", part).set(float(cost.delta))
        return HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(metrics.registry)


async def _state(check: Awaitable[object]) -> str:
    try:
        await asyncio.wait_for(check, _SECONDS)
    except Refusal as refusal:
        return refusal.message
    except TimeoutError:
        return f"no reply in {_SECONDS} seconds"
    return "ok"
