"""The command that compares policies by the error of their answers."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dp4sql_proxy.cli.options import (
    AsJson,
    Db,
    QueryEpsilon,
    Route,
    RouteChoice,
    connected,
    option,
    query_settings,
)
from dp4sql_proxy.cli.output import amount, command, print_table, progress, say
from dp4sql_proxy.errors import Refusal, SetupError, Unavailable

if TYPE_CHECKING:
    from dp4sql_proxy.curation.evaluate import ColumnError, Evaluation

app = typer.Typer()

# By query, then by policy.
Outcomes = Mapping[str, Mapping[str, "Evaluation | Refusal"]]


@app.command()
@command
async def evaluate(
    queries: Annotated[Path, typer.Argument(help="A file of SELECTs. A `-- comment` above one names it.")],
    db: Db,
    policy: Annotated[list[Path], option("policy", "A policy file. Repeat it to compare several.", "FILE")],
    epsilon: QueryEpsilon = None,
    route: Route = RouteChoice.auto,
    trials: Annotated[int, option("trials", "Noisy answers for each query.", "N", min=1, max=10**6)] = 50,
    plot: Annotated[Path | None, option("plot", "Also draw a chart: .png, .svg or .pdf.", "FILE")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure each query's error under each policy. It reads true answers: keep them from analysts."""
    from dp4sql_proxy.curation import evaluate as measuring
    from dp4sql_proxy.curation.plot import plot_errors, require_plotting
    from dp4sql_proxy.curation.workbench import Workbench
    from dp4sql_proxy.policy.load import load_policy

    named = _read_queries(queries)
    if plot:
        require_plotting(plot)
    outcomes: dict[str, dict[str, Evaluation | Refusal]] = {name: {} for name in named}
    async with connected(db) as engine:
        schema = await engine.introspect()
        distinct = len({path.stem for path in policy}) == len(policy)
        policies = {path.stem if distinct else str(path): load_policy(path, schema) for path in policy}
        settings = {label: query_settings(loaded, epsilon, route) for label, loaded in policies.items()}
        with progress("Evaluating", len(policies) * len(named)) as advance:
            for label, loaded in policies.items():
                async with Workbench.open(engine, loaded) as bench:
                    for name, sql in named.items():
                        try:
                            outcomes[name][label] = await measuring.evaluate(
                                bench, sql, settings[label], trials
                            )
                        except Unavailable:
                            raise
                        except Refusal as refusal:
                            outcomes[name][label] = refusal
                        advance()

    spent = " and ".join(dict.fromkeys(amount(each.epsilon) for each in settings.values()))
    title = f"{trials} answers to each query, at ε = {spent}"
    if as_json:
        print(json.dumps(list(_records(outcomes)), indent=2))
    else:
        print_table(
            ["query", "policy", "route", "Δ", "column", "median error", "relative", "withheld"],
            _rows(outcomes),
        )
        say(f"\nFrom {title}.")
        for record in _records(outcomes):
            if "refused" in record:
                say("{query} is refused under {policy}: {refused}. {hint}".format_map(record))
    if plot:
        plot_errors(plot, _relative_errors(outcomes), title)


def _read_queries(path: Path) -> dict[str, str]:
    from dp4sql_proxy.server.lexer import split

    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None
    named: dict[str, str] = {}
    end = 0
    for number, tokens in enumerate(split(text), 1):
        comments = re.findall(r"^[ \t]*--+[ \t]*(\S.*)", text[end : tokens[0].start], re.MULTILINE)
        name = comments[-1].strip()[:50] if comments else f"query {number}"
        end = tokens[-1].end
        named[f"{name} ({number})" if name in named else name] = text[tokens[0].start : end]
    if not named:
        raise SetupError(f"{path} holds no query", "Write SELECT statements, with a semicolon after each.")
    return named


def _records(outcomes: Outcomes) -> Iterator[dict[str, object]]:
    for query, by_policy in outcomes.items():
        for policy, outcome in by_policy.items():
            if isinstance(outcome, Refusal):
                yield {
                    "query": query,
                    "policy": policy,
                    "refused": outcome.message,
                    "hint": outcome.hint or "",
                }
            else:
                yield {"query": query, "policy": policy, **asdict(outcome)}


def _rows(outcomes: Outcomes) -> Iterator[list[str]]:
    for query, by_policy in outcomes.items():
        for policy, outcome in by_policy.items():
            if isinstance(outcome, Refusal):
                yield [query, policy, "refused"]
                continue
            bounds = "; ".join(
                f"{name} {', '.join(map(amount, each))}" for name, each in outcome.sensitivity.items() if each
            )
            start = [query, policy, outcome.route, bounds]
            for cells in list(map(_error_cells, outcome.errors)) or [[]]:
                yield start + cells
                start = [""] * len(start)


def _error_cells(error: "ColumnError") -> list[str]:
    from dp4sql_proxy.curation.plot import percent

    median = f"{error.median:,.0f}" if error.median >= 100 else f"{error.median:.3g}"
    relative = "-" if error.relative is None else percent(error.relative)
    return [error.name, median, relative, percent(error.withheld) if error.withheld else ""]


def _relative_errors(outcomes: Outcomes) -> dict[str, dict[str, float | str]]:
    """One line for each query, which shows its worst column."""

    def worst(outcome: "Evaluation | Refusal") -> float | str:
        if isinstance(outcome, Refusal):
            return "refused"
        known = [error.relative for error in outcome.errors if error.relative is not None]
        return max(known) if known else "exact" if outcome.route == "exact" else "nothing to compare"

    return {query: {name: worst(each) for name, each in found.items()} for query, found in outcomes.items()}
