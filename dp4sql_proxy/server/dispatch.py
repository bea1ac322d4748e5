"""What each of a client's messages leads to."""

from dp4sql_proxy.errors import Refusal, Unsupported
from dp4sql_proxy.server.extended import Conversation
from dp4sql_proxy.server.simple import run_query
from dp4sql_proxy.server.statements import Plain, Statement
from dp4sql_proxy.wire.frontend import Bind, Close, Describe, Execute, Parse, SimpleQuery, decode_request


async def dispatch(conversation: Conversation, message: bytes) -> None:
    link = conversation.link
    match message[:1]:
        case b"S":
            await conversation.sync()
            await conversation.ready()
        case b"H":
            await link.settle()
            await link.client.flush()
        case b"d" | b"c" | b"f":
            pass  # PostgreSQL ignores these outside COPY FROM
        case b"F":
            await reject(
                conversation, b"F", Unsupported("the function call message is not supported", "Use SELECT.")
            )
        case _:
            request = decode_request(message)
            if isinstance(request, SimpleQuery):
                await run_query(conversation, request)
            elif not link.failed:
                with conversation.refusals():
                    await _extended(conversation, request)


async def reject(conversation: Conversation, kind: bytes, refusal: Refusal) -> None:
    """Answers a message of this type with an error, unread."""
    await conversation.link.settle()
    if not conversation.link.failed:
        conversation.refuse(refusal)
        if kind in b"QF":
            await conversation.sync()
            await conversation.ready()


async def _extended(conversation: Conversation, request: Parse | Bind | Describe | Execute | Close) -> None:
    match request:
        case Parse():
            statements = await conversation.read(request.sql)
            # The mirror rejects more than one.
            conversation.parse(request, statements[0] if len(statements) == 1 else Statement("", 0, Plain()))
        case Bind():
            await conversation.bind(request)
        case Describe():
            conversation.describe(request)
        case Execute():
            await conversation.execute(request)
        case Close():
            conversation.close(request)
