import pytest
from scramp import ScramClient

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.wire.framing import ProtocolError
from dp4sql_proxy.wire.scram import Exchange, make_verifier
from dp4sql_proxy.wire.tls import load_tls
from tests.server.town import certificate, database

PLAIN = b"SCRAM-SHA-256"


def accepts(verifier, password):
    client, exchange = ScramClient([PLAIN.decode()], "ann", password), Exchange(PLAIN, verifier, None)
    client.set_server_first(exchange.challenge(client.get_client_first().encode()).decode())
    return exchange.verify(client.get_client_final().encode()) is not None


def test_a_verifier_accepts_its_own_password_alone_and_is_salted():
    verifier = make_verifier("pässword")
    assert accepts(verifier, "pässword")
    assert not accepts(verifier, "password")
    assert verifier != make_verifier("pässword")


def test_verifiers_have_the_form_that_postgresql_writes():
    with database().connect() as connection:
        verifier = connection.pgconn.encrypt_password(b"secret", b"ann", b"scram-sha-256").decode()
    assert accepts(verifier, "secret")
    assert len(verifier) == len(make_verifier("secret"))


def test_a_password_that_scram_forbids_gets_a_clear_error():
    with pytest.raises(SetupError, match="does not allow"):
        make_verifier("bell\a")


@pytest.mark.parametrize(
    "first", [b"", b"\xff", b"n,,r=x", b"n,a=root,n=,r=x", b"p=tls-server-end-point,,n=,r=x"]
)
def test_a_malformed_first_message_is_a_protocol_error(first):
    with pytest.raises(ProtocolError):
        Exchange(PLAIN, make_verifier("secret"), None).challenge(first)


def test_a_client_that_was_told_there_is_no_channel_binding_is_refused():
    exchange = Exchange(PLAIN, make_verifier("secret"), load_tls(*certificate()).certificate)
    with pytest.raises(ProtocolError, match="in fact it does"):
        exchange.challenge(b"y,,n=,r=nonce")


def test_a_missing_or_mismatched_certificate_gets_a_clear_error(tmp_path):
    cert, key = certificate()
    for files in ((tmp_path / "none.pem", key), (key, cert), (cert, certificate.__wrapped__()[1])):
        with pytest.raises(SetupError, match="cannot load"):
            load_tls(*files)
