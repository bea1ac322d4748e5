"""How a statement or a connection ends early, beyond the refusals of `errors`."""

from dp4sql_proxy.errors import Refusal


class Fatal(Exception):
    """Ends the connection, and tells the client why."""

    def __init__(self, sqlstate: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate, self.message, self.hint = sqlstate, message, hint


class PolicyChanged(Fatal):
    """A reload has replaced the mirror that the connection was talking to."""

    def __init__(self) -> None:
        super().__init__(
            "57P01", "terminating connection because the privacy policy changed", "Connect again."
        )


class Disconnected(Exception):
    """The peer has gone."""


class Failed(Exception):
    """The mirror raised an error, which is on its way to the client."""


class BadBind(Refusal):
    sqlstate = "08P01"


class InvalidBytes(Refusal):
    sqlstate = "22021"


class Untranslatable(Refusal):
    sqlstate = "22P05"


class UnknownSetting(Refusal):
    sqlstate = "42704"


class WrongState(Refusal):
    sqlstate = "55000"


class InternalError(Refusal):
    """The message is fixed, because an exception's own text might quote private data."""

    sqlstate = "XX000"

    def __init__(self) -> None:
        super().__init__("internal error in dp4sql", "The curator will find the details in the proxy's log.")
