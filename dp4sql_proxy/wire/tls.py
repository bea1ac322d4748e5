"""The server's certificate."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from dp4sql_proxy.errors import SetupError

_CERTIFICATE = re.compile(b"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_REMEDY = "Give --tls-cert a PEM certificate chain, and --tls-key its PEM key with no passphrase."


@dataclass(frozen=True, slots=True)
class Tls:
    context: ssl.SSLContext
    certificate: str  # the server's own, in PEM: a login is bound to it
    files: tuple[Path, Path]


def load_tls(certificate: Path, key: Path) -> Tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["postgresql"])
    try:
        # With no password given, OpenSSL would stop and prompt for one.
        context.load_cert_chain(certificate, key, password="")
        first = _CERTIFICATE.search(certificate.read_bytes())
    except OSError as error:
        raise SetupError(f"cannot load {certificate} with {key}: {error.strerror}", _REMEDY) from None
    if first is None:
        raise SetupError(f"{certificate} holds no certificate", _REMEDY)
    return Tls(context, first[0].decode(), (certificate, key))
