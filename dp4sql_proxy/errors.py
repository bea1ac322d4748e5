"""Refusals, each with its SQLSTATE and hint."""

from typing import ClassVar


class Refusal(Exception):
    """An error that an analyst sees. Its text depends on the query, the policy and the ledger alone."""

    sqlstate: ClassVar[str]

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class WouldReveal(Refusal):
    """The query would reveal private rows, or nothing bounds one entity's influence on it."""

    sqlstate = "42501"


class Unsupported(Refusal):
    sqlstate = "0A000"


class BudgetSpent(Refusal):
    sqlstate = "53400"


class PremiseBroken(Refusal):
    """The data contradicts the policy. The message is fixed, so that it says nothing more than that."""

    sqlstate = "55000"

    def __init__(self) -> None:
        super().__init__(
            "the data breaks a premise of the privacy policy",
            "The curator will find the details in the proxy's log, or with `dp4sql check`.",
        )


class LimitExceeded(Refusal):
    sqlstate = "54000"


class BadSetting(Refusal):
    sqlstate = "22023"


class ReadOnly(Refusal):
    sqlstate = "25006"


class TimedOut(Refusal):
    sqlstate = "57014"


class Unavailable(Refusal):
    """The backing database, the mirror or the ledger cannot do its part, so nothing is released."""

    sqlstate = "58000"


class SetupError(Exception):
    """A fault that the curator must mend. Commands print it, with no traceback."""

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message if remedy is None else f"{message}\n{remedy}")
        self.message = message
        self.remedy = remedy
