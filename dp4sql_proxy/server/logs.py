"""Logs on stderr, one line an event: `key=value` pairs for people, or JSON for machines."""

import json
import logging
import re
from datetime import UTC, datetime

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Nothing logs a password on purpose, but a driver's error may quote the URL that it was given.
_PASSWORD = re.compile(r"(?<=://)([^\s:/@]*:)[^\s/]*(?=@)|(\bpassword=)[^\s&]+", re.IGNORECASE)
_BARE = re.compile(r"[\w.:/+-]+", re.ASCII)


def configure_logs(as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dp4sql_proxy").setLevel(logging.INFO)


class Formatter(logging.Formatter):
    """Values are quoted, so no text of an analyst's can forge a line or steer a terminal."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
        }
        fields |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        fields = {key: _without_passwords(value) for key, value in fields.items() if value is not None}
        if self._as_json:
            return json.dumps(fields)
        return " ".join(
            f"{key}={value if _BARE.fullmatch(str(value)) else repr(value)}" for key, value in fields.items()
        )


def _without_passwords(value: object) -> object:
    return value if isinstance(value, int | float) else _PASSWORD.sub(r"\1\2***", str(value))
