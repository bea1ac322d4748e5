"""Damaged input: `python -m benchmarks.server.fuzz reader|splitter|session|lowering --seconds 600`.

The inputs are the protocol tests' scripts, shuffled and mutated. `session` sends them to a proxy of its own.
`lowering` sends it generated queries and those of the corpus, most of them mutated.
Fails on an unexpected exception or an internal error, and on an input that takes longer than `HANG_SECONDS`.
"""

import faulthandler
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum

import psycopg
import typer

from dp4sql_proxy.server import limits
from dp4sql_proxy.server.classify import read_batch
from dp4sql_proxy.wire import frontend, scram
from dp4sql_proxy.wire.framing import INT32, Framer, ProtocolError, frame
from tests.differential import generator
from tests.differential.backends import ROUTES, SHOP, Pair, create_shop, unrationed
from tests.differential.cases import Case, corpus
from tests.server.raw import Raw
from tests.server.test_protocol import SCRIPTS
from tests.server.town import POLICY, database
from tests.support.proxy import Proxy

HANG_SECONDS = 60
REQUESTS = [request for script in SCRIPTS.values() for request in script]
MESSAGES = [request if isinstance(request, bytes) else request.encode() for request in REQUESTS]
TEXTS = [request.sql for request in REQUESTS if hasattr(request, "sql")]
WORDS = [
    word for text in TEXTS for word in text.split()
] + b"""' " \\ $$ $a$ /* */ -- \n ; ( ) U& e' .""".split(b" ")
SASL_FIRST, SASL_FINAL = b"n,,n=,r=nonce", b"c=biws,r=nonce,p=AAAA"
OPENINGS = [frontend.Startup({b"user": b"ann"}).encode(), frontend.CancelRequest(bytes(8)).encode()]

Attempt = Callable[[random.Random], None]


class Target(StrEnum):
    reader = "reader"
    splitter = "splitter"
    session = "session"
    lowering = "lowering"


def main(target: Target, seconds: int = 600, seed: int = 0) -> None:
    end, first = time.monotonic() + seconds, seed
    with {"reader": reader, "splitter": splitter, "session": session, "lowering": lowering}[
        target
    ]() as attempt:
        while time.monotonic() < end:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                attempt(random.Random(seed))
            except Exception as error:
                error.add_note(f"Repeat it with --seed {seed}.")
                raise
            seed += 1
        faulthandler.cancel_dump_traceback_later()
    print(f"{seed - first:,} inputs: no crash and no hang")


@contextmanager
def reader() -> Iterator[Attempt]:
    verifier = scram.make_verifier("password")

    def attempt(rng):
        with suppress(ProtocolError):
            framer = Framer(limits.LOGIN_MESSAGE_BYTES)
            framer.feed(mutate(rng, rng.choice(OPENINGS)))
            if opening := framer.opening():
                frontend.decode_opening(opening)
        with suppress(ProtocolError):
            initial = b"SCRAM-SHA-256\0" + INT32.pack(len(first := mutate(rng, SASL_FIRST))) + first
            mechanism, first = frontend.decode_sasl_initial(
                frame(b"p", rng.choice([initial, mutate(rng, initial)]))
            )
            exchange = scram.Exchange(mechanism, verifier, None)
            nonce = exchange.challenge(first).split(b",")[0]
            assert exchange.verify(mutate(rng, SASL_FINAL.replace(b"r=nonce", nonce))) is None
        with suppress(ProtocolError):
            framer, data = Framer(limits.MESSAGE_BYTES), mutate(rng, b"".join(damaged_messages(rng)))
            for start in range(0, len(data), size := rng.randint(1, 99)):
                framer.feed(data[start : start + size])
                for message in iter(framer.message, None):
                    assert message[:1] in b"SHdc" or frontend.decode_request(message).encode() == message

    yield attempt


@contextmanager
def splitter() -> Iterator[Attempt]:
    def attempt(rng):
        sql = damaged_text(rng).decode(errors="replace")
        for statement in read_batch(sql, rng.random() < 0.8):
            assert statement.sql and sql.startswith(statement.sql, statement.start)

    yield attempt


@contextmanager
def session() -> Iterator[Attempt]:
    with Proxy(database().url, POLICY) as proxy:

        def attempt(rng):
            with Raw(proxy.connect(options="-c statement_timeout=2s")) as raw:
                raw.send(*damaged_messages(rng), frontend.SYNC, frontend.TERMINATE)
                replies = raw.until(b"!")  # until the proxy closes the connection
            assert ("E", "XX000", None) not in replies, proxy.log[-5000:]
            assert "SECRET" not in str(replies)

        yield attempt


@contextmanager
def lowering() -> Iterator[Attempt]:
    written = [case.sql for case in corpus() if not case.parameters]
    with Pair(create_shop(), unrationed(SHOP / "policy.yaml")) as shop:

        def attempt(rng):
            seed = str(rng.random())
            sql = rng.choice([rng.choice(written), generator.Generator(seed).query()])
            sql = generator.mutate(sql, seed) if rng.random() < 0.8 else sql
            try:
                shop.ask(Case(seed, sql), rng.choice(ROUTES))
            except psycopg.Error as error:
                sqlstate = error.sqlstate or ("08006" if isinstance(error, psycopg.OperationalError) else "")
                assert sqlstate[:2] not in ("XX", "58", "57", "08"), f"{sql}\n{shop.proxy.log[-5000:]}"

        yield attempt


def damaged_messages(rng):
    start = rng.randrange(len(MESSAGES))
    for message in MESSAGES[start : start + rng.randint(1, 15)]:
        chance = rng.random()
        if chance < 0.03:
            yield frame(message[:1], mutate(rng, message[5:]))
        elif chance < 0.2:
            yield frontend.SimpleQuery(damaged_text(rng).replace(b"\0", b"")).encode()
        else:
            yield rng.choice(MESSAGES) if chance < 0.4 else message


def damaged_text(rng):
    words = rng.choice(TEXTS).split(b" ")
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words) + 1)
        words[at : at + rng.choice([0, 1, 1, 2, 99])] = rng.choices(WORDS, k=rng.randint(0, 2))
    text = b" ".join(words)
    return mutate(rng, text) if rng.random() < 0.2 else text


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(data) + 1)
        patch = rng.choice([b"", b"\0", b"\xff\xff\xff\xff", b",", rng.randbytes(rng.randint(1, 4))])
        data[at : at + rng.choice([0, len(patch), 4])] = patch
    return bytes(data)


if __name__ == "__main__":
    typer.run(main)
