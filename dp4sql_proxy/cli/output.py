"""What commands print: results on standard output; progress and faults on standard error."""

import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import wraps
from typing import Any, ParamSpec

from dp4sql_proxy.errors import Refusal, SetupError, Unavailable

P = ParamSpec("P")


def command(function: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Runs an async command, and reports the faults that a user can mend without a traceback."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import uvloop

        try:
            uvloop.run(function(*args, **kwargs))
        except SetupError as error:
            _fail(error.message, error.remedy)
        except Unavailable as error:
            _fail(f"{error.message}: {error.__cause__}" if error.__cause__ else error.message, None)
        except Refusal as error:
            _fail(f"{error.message} (SQLSTATE {error.sqlstate})", error.hint)
        except UnicodeEncodeError as error:
            if error.encoding != "utf-8":
                raise
            # Python reads such bytes as lone surrogates, which no driver can send.
            _fail(
                "an argument holds bytes that are not UTF-8", "Check the encoding of the terminal or script."
            )
        except BrokenPipeError:
            raise  # the reader, such as `head`, has had enough; Typer ends quietly
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), None)

    return run


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def printable(text: str) -> str:
    """Analysts write statements, and must not get to send escape codes to the curator's terminal."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def amount(number: Fraction | float | None, absent: str = "-") -> str:
    return absent if number is None else f"{float(number):.10g}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(printable(heading)), overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # In a pipe, a row stays on one line.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and nothing elsewhere. Call the result after each step."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


def _fail(message: str, remedy: str | None) -> None:
    print(printable(f"error: {message}" + (f"\nhint: {remedy}" if remedy else "")), file=sys.stderr)
    raise SystemExit(1)
