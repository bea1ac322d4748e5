"""SCRAM-SHA-256 as PostgreSQL speaks it, with channel binding to the server's certificate."""

import hmac
import re
import secrets
from base64 import b64decode, b64encode

from scramp import ScramException, ScramMechanism  # type: ignore[import-untyped]

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.wire.framing import ProtocolError

_PLAIN, _BOUND = b"SCRAM-SHA-256", b"SCRAM-SHA-256-PLUS"
_ITERATIONS = 4096  # PostgreSQL's default
_SALT_BYTES = 16
_CLIENT_FIRST = re.compile(r"(?P<header>[^,]*,[^,]*,)(?P<bare>n=[^,]*(?P<rest>,.*))")


def make_verifier(password: str) -> str:
    """What the server keeps in place of a password, in the form of PostgreSQL's pg_authid."""
    try:
        salt, stored_key, server_key, _ = ScramMechanism().make_auth_info(
            password, _ITERATIONS, secrets.token_bytes(_SALT_BYTES)
        )
    except ScramException:
        raise SetupError(
            "the password holds a character that SCRAM does not allow",
            "Leave out control characters, emoji and other recent additions to Unicode.",
        ) from None
    return _verifier(salt, stored_key, server_key)


def decoy_verifier(user: bytes, secret: bytes) -> str:
    """For an unknown user: no password fits it, and its salt is as steady as a real one."""
    salt = hmac.digest(secret, b"salt of " + user, "sha256")[:_SALT_BYTES]
    return _verifier(salt, secrets.token_bytes(32), secrets.token_bytes(32))


def mechanisms(certificate: str | None) -> tuple[bytes, ...]:
    return (_PLAIN,) if certificate is None else (_BOUND, _PLAIN)


class Exchange:
    """The server's side of one login. `certificate` is the PEM of the connection's own, if it has TLS."""

    def __init__(self, mechanism: bytes, verifier: str, certificate: str | None) -> None:
        if mechanism not in mechanisms(certificate):
            raise ProtocolError("client selected an invalid SASL authentication mechanism")
        _, iterations, *keys = re.split("[$:]", verifier)
        credentials = (*map(b64decode, keys), int(iterations))
        binding = None if certificate is None else ("tls-server-end-point", certificate)
        self._server = ScramMechanism(mechanism.decode()).make_server(lambda _: credentials, binding)

    def challenge(self, client_first: bytes) -> bytes:
        try:
            parts = _CLIENT_FIRST.fullmatch(client_first.decode())
            if parts is None:
                raise ProtocolError("malformed SCRAM message")
            # The start-up message names the user, and libpq leaves this name empty, which scramp rejects.
            # So scramp reads a stand-in, and then signs what the client really sent.
            self._server.set_client_first(f"{parts['header']}n=user{parts['rest']}")
            self._server.client_first_bare = parts["bare"]
            return str(self._server.get_server_first()).encode()
        except (ScramException, UnicodeDecodeError) as error:
            raise ProtocolError(f"malformed SCRAM message: {error}") from None

    def verify(self, client_final: bytes) -> bytes | None:
        """The server's signature if the client proved that it knows the password, or else None."""
        try:
            self._server.set_client_final(client_final.decode())
        except (ScramException, UnicodeDecodeError):
            return None
        return str(self._server.get_server_final()).encode()


def _verifier(salt: bytes, stored_key: bytes, server_key: bytes) -> str:
    return "SCRAM-SHA-256${}:{}${}:{}".format(
        _ITERATIONS, *(b64encode(part).decode() for part in (salt, stored_key, server_key))
    )
