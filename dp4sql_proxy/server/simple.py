"""The simple protocol: one message, holding any number of statements."""

from collections.abc import Sequence

from dp4sql_proxy.server.extended import Conversation
from dp4sql_proxy.server.link import EVERYTHING, OWN, Link
from dp4sql_proxy.server.statements import (
    CopyOut,
    Declare,
    Explain,
    Fetch,
    Kind,
    Plain,
    Select,
    Statement,
    Transaction,
)
from dp4sql_proxy.wire import backend
from dp4sql_proxy.wire.frontend import (
    PORTAL,
    STATEMENT,
    SYNC,
    Bind,
    Close,
    Describe,
    Execute,
    Parse,
    SimpleQuery,
)

_BEGIN, _COMMIT, _ROLLBACK = (SimpleQuery(sql).encode() for sql in (b"BEGIN", b"COMMIT", b"ROLLBACK"))
_SAVE = SimpleQuery(b'SAVEPOINT "%b"' % OWN).encode()
_RESTORE = SimpleQuery(b'ROLLBACK TO "%b"; RELEASE "%b"' % (OWN, OWN)).encode()


async def run_query(conversation: Conversation, query: SimpleQuery) -> None:
    link = conversation.link
    # The client may have sent extended messages with no Sync. If one of them fails, this is skipped too.
    await link.settle()
    if link.failed:
        return
    statements = None
    with conversation.refusals():
        statements = await conversation.read(query.sql)
    if statements is None:
        await conversation.sync()
    elif all(_is_for_the_mirror(conversation, statement.kind) for statement in statements):
        await _relay(conversation, query.sql)
    elif len(statements) == 1 and _needs_a_transaction(statements[0].kind) and link.status == b"I":
        # The mirror refuses it. After the proxy's own questions, PostgreSQL 18 would see a transaction.
        await _relay(conversation, query.sql)
    elif len(statements) == 1:
        await _run(conversation, statements[0])
    elif await _is_well_formed(link, query.sql):
        await _run_batch(conversation, statements)
    else:
        await _relay(conversation, query.sql)  # which runs none of it, and reports the syntax error
    await conversation.ready()


async def _run_batch(conversation: Conversation, statements: Sequence[Statement]) -> None:
    """PostgreSQL runs a batch in an implicit transaction block. A hidden BEGIN stands in for it."""
    link = conversation.link
    errors, implicit = link.errors, False
    for statement in statements:
        kind, hide = statement.kind, b""
        if isinstance(kind, Transaction):
            if implicit and kind.verb == "begin":
                hide = b"N"  # the block becomes explicit, with no warning that it had begun
            elif implicit:
                link.send(_COMMIT if kind.verb == "commit" else _ROLLBACK, EVERYTHING)
            implicit = False
        elif link.status == b"I":
            link.send(_BEGIN, EVERYTHING)
            implicit = True
        await _run(conversation, statement, hide)
        if link.errors > errors:
            break
    if implicit:
        conversation.probe.touch()
        link.send(_COMMIT, EVERYTHING)  # which rolls back after an error
        await conversation.settle()


async def _run(conversation: Conversation, statement: Statement, hide: bytes = b"") -> None:
    kind, errors = statement.kind, conversation.link.errors
    with conversation.refusals():
        sql = statement.sql.encode(conversation.link.codec)
        if _is_for_the_mirror(conversation, kind):
            await _relay(conversation, sql, hide, statement.start)
            return
        cursor = conversation.registry.portal(kind.name) if isinstance(kind, Fetch) else None
        conversation.parse(Parse(b"", sql), statement, b"1", statement.start)
        await conversation.bind(
            Bind(b"", b"", result_formats=cursor.formats if cursor else ()), b"2", statement.start
        )
        conversation.describe(Describe(PORTAL, b""), b"n")
        await conversation.execute(Execute(b""), statement.start)
        conversation.close(Close(STATEMENT, b""), b"3")
        conversation.close(Close(PORTAL, b""), b"3")
    await conversation.sync()
    if conversation.link.errors > errors:
        await _relay(conversation, b"", EVERYTHING)  # like any query, this drops the unnamed statement


async def _relay(conversation: Conversation, sql: bytes, hide: bytes = b"", shift: int = 0) -> None:
    conversation.probe.touch()
    conversation.registry.drop_statements(b"")
    conversation.registry.drop_portals(b"")
    conversation.link.send(SimpleQuery(sql).encode(), hide + b"Z", shift=shift)
    await conversation.settle()


def _is_for_the_mirror(conversation: Conversation, kind: Kind) -> bool:
    match kind:
        case Plain() | Transaction():
            return True
        case Select() | CopyOut() | Explain(body=Select()):
            return conversation.take_over.watched(kind) is None
        case Fetch(name):
            cursor = conversation.registry.portal(name)
            return cursor is None or cursor.columns is None
    return False


def _needs_a_transaction(kind: Kind) -> bool:
    return isinstance(kind, Declare) and not kind.hold


async def _is_well_formed(link: Link, batch: bytes) -> bool:
    """PostgreSQL checks all of a batch's syntax before it runs any of it, and so nothing must be charged.

    Parse rejects every batch, but checks the grammar first. The routine that raised tells the two apart.
    """
    protect = link.status == b"T"
    errors = link.errors
    if protect:
        link.send(_SAVE, EVERYTHING)
    reply = link.send(Parse(OWN, batch).encode(), EVERYTHING + b"E")
    link.send(SYNC, EVERYTHING)
    await link.settle()
    if protect:
        link.send(_RESTORE, EVERYTHING)
        await link.settle()
    link.errors = errors
    return backend.decode_report(reply.find(b"E") or b"").get(b"R") == b"exec_parse_message"
