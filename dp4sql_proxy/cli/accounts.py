"""The commands that read or change the ledger. They work while a proxy runs, and take effect at once."""

import csv
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dp4sql_proxy.cli.options import (
    AsJson,
    LedgerUrl,
    State,
    ledger_location,
    option,
    read_epsilon,
    well_formed,
)
from dp4sql_proxy.cli.output import amount, command, print_table, say
from dp4sql_proxy.errors import SetupError

if TYPE_CHECKING:
    from dp4sql_proxy.ledger.audit import Entry
    from dp4sql_proxy.ledger.ledger import Ledger

app = typer.Typer()
analysts = typer.Typer(help="Manage who may connect.", no_args_is_help=True)
protections = typer.Typer(help="Carry spending across a change to the policy.", no_args_is_help=True)
ledgers = typer.Typer(help="Manage the ledger itself.", no_args_is_help=True)
app.add_typer(analysts, name="analyst")
app.add_typer(protections, name="protection")
app.add_typer(ledgers, name="ledger")

PasswordStdin = Annotated[bool, option("password-stdin", "Read the password from standard input.")]
Allowance = Annotated[
    str | None, option("epsilon", "The most ε that they may spend of each protection.", "E")
]


class AuditFormat(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


@analysts.command("add")
@command
async def add_analyst(
    name: str,
    state: State = None,
    ledger: LedgerUrl = None,
    password_stdin: PasswordStdin = False,
    epsilon: Allowance = None,
) -> None:
    """Let an analyst log in. Prints a new password, unless one is given."""
    allowance = read_epsilon(epsilon)
    verifier, message = _new_password(password_stdin)
    async with await _open(state, ledger, create=True) as opened:
        await opened.add_analyst(name, verifier, allowance)
    say(f"Added {name}.{message}")


@analysts.command("list")
@command
async def list_analysts(state: State = None, ledger: LedgerUrl = None) -> None:
    """Show each analyst, with their allowance and what they have spent."""
    async with await _open(state, ledger) as opened:
        books = await opened.books()
    print_table(
        ["analyst", "allowance", *(f"ε spent of {name}" for name in books.accounts)],
        (
            [name, amount(analyst.allowance), *(amount(each.analyst_spent) for each in books.balances(name))]
            for name, analyst in books.analysts.items()
        ),
    )


@analysts.command("remove")
@command
async def remove_analyst(name: str, state: State = None, ledger: LedgerUrl = None) -> None:
    """End an analyst's access. What they spent stays spent."""
    async with await _open(state, ledger) as opened:
        await opened.remove_analyst(name)
    say(f"Removed {name}.")


@analysts.command("password")
@command
async def set_password(
    name: str, state: State = None, ledger: LedgerUrl = None, password_stdin: PasswordStdin = False
) -> None:
    """Change an analyst's password. Prints a new one, unless one is given."""
    verifier, message = _new_password(password_stdin)
    async with await _open(state, ledger) as opened:
        await opened.set_verifier(name, verifier)
    say(f"Changed the password of {name}.{message}")


@analysts.command("allowance")
@command
async def set_allowance(
    name: str,
    epsilon: Annotated[str, typer.Argument(help="A total that includes what is spent, or `none`.")],
    state: State = None,
    ledger: LedgerUrl = None,
) -> None:
    """Set the most ε that an analyst may spend of each protection."""
    allowance = None if epsilon == "none" else read_epsilon(epsilon)
    async with await _open(state, ledger) as opened:
        await opened.set_allowance(name, allowance)
    say(f"The allowance of {name} is now {amount(allowance, 'the whole budget')}.")


@app.command()
@command
async def budget(state: State = None, ledger: LedgerUrl = None, as_json: AsJson = False) -> None:
    """Show what is spent and left. To raise a budget, edit the policy and send the proxy SIGHUP."""
    async with await _open(state, ledger) as opened:
        accounts = await opened.accounts()
    headings = ("protection", "entity", "epsilon_spent", "epsilon_left", "delta_spent", "delta_left")
    rows = [
        ((each.name, each.entity), (each.spent.epsilon, each.left.epsilon, each.spent.delta, each.left.delta))
        for each in accounts
    ]
    if as_json:
        records = [dict(zip(headings, (*names, *amounts), strict=True)) for names, amounts in rows]
        print(json.dumps(records, default=float, indent=2))
    elif rows:
        print_table(headings, ([*names, *map(amount, amounts)] for names, amounts in rows))
    else:
        say("No budget yet: the ledger takes its protections from the policy when `dp4sql serve` starts.")


@app.command()
@command
async def audit(
    state: State = None,
    ledger: LedgerUrl = None,
    format: Annotated[AuditFormat, option("format", "json gives one object a line.")] = AuditFormat.text,
    analyst: Annotated[str | None, option("analyst", "Only this analyst's entries.", "NAME")] = None,
    last: Annotated[int | None, option("last", "Only the newest entries.", "N", min=0, max=2**62)] = None,
    after: Annotated[int, option("after", "Only entries with a greater id.", "ID", min=0, max=2**62)] = 0,
) -> None:
    """Show who asked what, and what it cost, oldest first."""
    async with await _open(state, ledger) as opened:
        table = csv.writer(sys.stdout)
        if format == "csv":
            table.writerow(["id", "at", "analyst", "outcome", "costs", "detail", "statement"])
        async for entry in opened.audit(after=after, analyst=analyst, last=last):
            if format == "json":
                print(json.dumps(_record(entry), default=float))
            elif format == "csv":
                table.writerow(map(_inert, (_record(entry) | {"costs": _costs(entry)}).values()))
            else:
                say(_line(entry))


@protections.command("rename")
@command
async def rename_protection(
    old: str,
    new: str,
    state: State = None,
    ledger: LedgerUrl = None,
    entity: Annotated[str | None, option("entity", "The entity's table, if it changes too.", "TABLE")] = None,
) -> None:
    """Give a protection's spending to its new name or entity."""
    async with await _open(state, ledger) as opened:
        await opened.rename_protection(old, new, entity and entity.removeprefix("public."))
    say(f"The spending of {old} now belongs to {new}. Change the policy to match, and reload the proxy.")


@protections.command("remove")
@command
async def remove_protection(name: str, state: State = None, ledger: LedgerUrl = None) -> None:
    """Close a protection's account. If it returns, so does its spending."""
    async with await _open(state, ledger) as opened:
        await opened.remove_protection(name)
    say(f"Closed the account of {name}. Take it out of the policy, and reload the proxy.")


@ledgers.command()
@command
async def move(
    state: Annotated[Path, option("state", "The folder that holds the ledger now.", "DIR")],
    ledger: Annotated[str, option("ledger", "The PostgreSQL database to hold it.", "URL")],
) -> None:
    """Move a ledger into PostgreSQL, whole, so that several proxies can share it."""
    from dp4sql_proxy.ledger.move import move_ledger

    await move_ledger(state, well_formed(ledger))
    say("Moved the ledger. From now on, give --ledger in place of --state.")


async def _open(state: Path | None, url: str | None, *, create: bool = False) -> "Ledger":
    from dp4sql_proxy.ledger.ledger import Ledger

    return await Ledger.open(ledger_location(state, url), create=create)


def _new_password(from_stdin: bool) -> tuple[str, str]:
    """Its verifier, and what to tell the curator."""
    from secrets import token_urlsafe

    from dp4sql_proxy.wire.scram import make_verifier

    if not from_stdin:
        password = token_urlsafe(18)
        return make_verifier(password), f" The password is shown only this once:\n{password}"
    try:
        password = sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        password = ""
    if not password:
        raise SetupError(
            "standard input holds no password", "Send one line of UTF-8, or drop --password-stdin."
        )
    return make_verifier(password), ""


def _record(entry: "Entry") -> dict[str, Any]:
    return {
        "id": entry.id,
        "at": entry.at.isoformat(timespec="milliseconds"),
        "analyst": entry.analyst,
        "outcome": entry.outcome,
        "costs": {name: {"epsilon": cost.epsilon, "delta": cost.delta} for name, cost in entry.costs.items()},
        "detail": entry.detail,
        "statement": entry.statement,
    }


def _costs(entry: "Entry") -> str:
    return "; ".join(
        f"{name} epsilon={amount(cost.epsilon)}" + (f" delta={amount(cost.delta)}" if cost.delta else "")
        for name, cost in entry.costs.items()
        if cost.epsilon or cost.delta
    )


def _line(entry: "Entry") -> str:
    """On one line, so that a statement cannot pass for further entries."""
    note = _costs(entry) or entry.detail
    outcome = f"{entry.outcome} ({note})" if note else entry.outcome
    parts = (str(entry.id), f"{entry.at:%Y-%m-%d %H:%M:%SZ}", entry.analyst, outcome, entry.statement)
    return "  ".join(" ".join(part.split()) for part in parts)


def _inert(cell: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = str(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
