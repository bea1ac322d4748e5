"""The `dp4sql` command. Each command imports what it needs when it runs, so that the others start quickly."""

import io
import sys
from typing import Annotated

import typer

from dp4sql_proxy.cli import accounts, curating, evaluating, serving

app = typer.Typer(
    help="A PostgreSQL proxy that answers ordinary SQL with differential privacy. Start with `dp4sql demo`.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can show local variables, and those hold passwords.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (serving, curating, evaluating, accounts):
    app.add_typer(module.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that has no ε
    app(prog_name="dp4sql")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dp4sql {version('dp4sql')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass
