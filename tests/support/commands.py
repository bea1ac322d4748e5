"""The `dp4sql` command, run in this process."""

import logging
from unittest.mock import patch

from typer.testing import CliRunner

from dp4sql_proxy.cli.main import app


def dp4sql(*words, status=0, **options):
    """Its result, once it has ended with `status` and no traceback. `options` are `input` and `env`."""
    with patch.object(logging.root, "handlers", []):  # `serve` would leave one on a stream that has closed
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def prose(text):
    """Without the line breaks that depend on the terminal's width."""
    return " ".join(text.split())
