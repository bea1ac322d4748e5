import socket

import psycopg
import pytest

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.faults import Fatal
from dp4sql_proxy.server.login import Throttle
from dp4sql_proxy.server.server import Listen, serve
from dp4sql_proxy.wire.framing import INT32, UINT32, frame
from dp4sql_proxy.wire.frontend import Startup
from dp4sql_proxy.wire.scram import make_verifier
from tests.server.town import POLICY, certificate, eventually

TLS_REQUEST = frame(b"", UINT32.pack(80877103))


def exchange(town, *messages):
    """The reply to the last message."""
    with socket.create_connection(("127.0.0.1", town.port), timeout=60) as client:
        for message in messages:
            client.sendall(message)
            reply = client.recv(4096)
        return reply


def failure(town, user, password="wrong", **options):
    with pytest.raises(psycopg.OperationalError) as caught:
        town.connect(user, password, **options)
    return str(caught.value)


def test_tls_with_a_verified_certificate_and_channel_binding(town):
    options = {"sslmode": "verify-full", "sslrootcert": str(certificate()[0]), "channel_binding": "require"}
    with town.connect(**options) as connection:
        assert connection.pgconn.ssl_in_use
        assert len(connection.execute("SELECT * FROM reading").fetchall()) == 25_000
    town.connect(sslmode="require", channel_binding="disable").close()


def test_a_login_bound_to_another_certificate_fails(town, monkeypatch):
    gate = town.server._sessions.gate
    other = certificate.__wrapped__()[0].read_text()
    monkeypatch.setattr(gate, "tls", type(gate.tls)(gate.tls.context, other, gate.tls.files))
    assert "authentication failed" in failure(town, "ann", "correct horse", sslmode="require")


def test_listening_beyond_loopback_needs_tls(town):
    starting = serve(town.policy(POLICY), town.engine, town.ledger, Listen(host="0.0.0.0", port=0))
    with pytest.raises(SetupError, match="needs TLS"):
        town.call(starting.__aenter__())


def test_where_tls_is_required_a_plain_login_is_refused(town, monkeypatch):
    monkeypatch.setattr(town.server._sessions.gate, "_tls_required", True)
    assert "requires TLS" in failure(town, "ann", "correct horse")
    town.connect(sslmode="require").close()


def test_plain_text_sent_ahead_of_the_handshake_is_refused(town):
    assert b"08P01" in exchange(town, TLS_REQUEST + Startup({b"user": b"ann"}).encode())


def test_an_unknown_user_looks_like_a_wrong_password(town):
    def challenge(user):
        first = b"n,,n=,r=nonce"
        initial = frame(b"p", b"SCRAM-SHA-256\0" + INT32.pack(len(first)) + first)
        return exchange(town, Startup({b"user": user}).encode(), initial).partition(b",s=")[2]

    assert failure(town, "nobody").replace("nobody", "ann") == failure(town, "ann")
    assert challenge(b"nobody") == challenge(b"nobody") != challenge(b"nobody else")
    assert len(challenge(b"nobody")) == len(challenge(b"ann"))
    assert challenge(b"nobody").endswith(b",i=4096") and challenge(b"ann").endswith(b",i=4096")


def test_a_newer_protocol_is_negotiated_down(town):
    reply = exchange(town, Startup({b"user": b"ann", b"_pq_.x": b"1"}, (3, 2)).encode())
    assert reply.startswith(frame(b"v", b"\0\3\0\0\0\0\0\1_pq_.x\0") + b"R")


@pytest.mark.parametrize(
    ("opening", "sqlstate"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", b"54000"),
        (UINT32.pack(2), b"08P01"),
        (Startup({b"user": b"ann"}, (2, 0)).encode(), b"08P01"),
        (Startup({}).encode(), b"28000"),
        (Startup({b"user": b"ann", b"replication": b"true"}).encode(), b"0A000"),
    ],
)
def test_a_bad_opening_gets_a_reason(town, opening, sqlstate):
    assert sqlstate in exchange(town, opening)


def test_a_bad_start_up_setting_is_reported_as_postgresql_reports_it(town):
    assert "unrecognized configuration" in failure(town, "ann", "correct horse", options="-c nonsense=1")


def test_changing_or_removing_a_login_needs_no_restart(town):
    town.add_analyst("cy")
    town.add_analyst("di")
    with town.connect("cy") as changed, town.connect("di") as removed, town.connect() as other:
        town.call(town.ledger.set_verifier("cy", make_verifier("new")))
        town.call(town.ledger.remove_analyst("di"))
        town.connect("cy", "new").close()
        for user in ("cy", "di"):
            assert "authentication failed" in failure(town, user, "correct horse")
        for connection in (changed, removed):
            with pytest.raises(psycopg.OperationalError, match="no longer valid"):
                eventually(lambda connection=connection: not connection.execute("SELECT 1"))
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_repeated_failures_hold_up_the_right_password_too(town, monkeypatch):
    town.add_analyst("eve")
    for _ in range(limits.FREE_LOGIN_FAILURES):
        assert "authentication failed" in failure(town, "eve")
    monkeypatch.setattr(limits, "FIRST_LOGIN_DELAY_SECONDS", 60)
    monkeypatch.setattr(limits, "MAX_LOGIN_DELAY_SECONDS", 60)
    assert "too many failed logins" in failure(town, "eve", "correct horse")
    town.connect().close()


def test_the_wait_doubles_and_parallel_guesses_queue_up():
    throttle, source, now, waits = Throttle(), ("127.0.0.1", "ann"), 0, []
    for _ in range(10):
        waits.append(throttle.wait(source, now))
        now += waits[-1]
        throttle.fail(source, now)
    assert waits == [0, 0, 0, 0.25, 0.5, 1, 2, 4, 8, 8]
    assert throttle.wait(source, now) == 8
    with pytest.raises(Fatal):
        throttle.wait(source, now)
    assert throttle.wait(source, now + 2 * limits.LOGIN_FAILURE_MEMORY_SECONDS) == 0
