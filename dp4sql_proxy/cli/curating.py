"""The commands that help to write a policy. They need no running proxy, and spend no budget."""

import json
import textwrap
from typing import Annotated

import typer

from dp4sql_proxy.cli.options import (
    AsJson,
    Db,
    PolicyPath,
    QueryEpsilon,
    Route,
    RouteChoice,
    connected,
    option,
    query_settings,
)
from dp4sql_proxy.cli.output import command, progress, say
from dp4sql_proxy.errors import SetupError

app = typer.Typer()


@app.command()
@command
async def init(
    db: Db,
    entity: Annotated[str, option("entity", "The table with one row for each person to protect.", "TABLE")],
    public: Annotated[
        list[str] | None, option("public", "A table that anyone may read whole. Can be repeated.", "TABLE")
    ] = None,
) -> None:
    """Print a draft policy: what the entity owns is private, and all else is hidden."""
    from dp4sql_proxy.curation.draft import draft_policy
    from dp4sql_proxy.curation.survey import survey

    async with connected(db) as engine:
        with progress("Reading the schema"):
            text = await draft_policy(engine, await survey(db), entity, public or ())
    typer.echo(text.encode(), nl=False)  # UTF-8, whatever the locale


@app.command()
@command
async def check(
    db: Db,
    policy: PolicyPath,
    strict: Annotated[bool, option("strict", "Fail on warnings too.")] = False,
) -> None:
    """Check a policy against the schema and the data, and say what it hides."""
    from dp4sql_proxy.curation import review
    from dp4sql_proxy.curation.bounds import bounds_warnings
    from dp4sql_proxy.curation.survey import survey
    from dp4sql_proxy.policy.load import load_policy
    from dp4sql_proxy.release.premises import Premises

    async with connected(db) as engine:
        loaded = load_policy(policy, await engine.introspect())
        catalogs = await survey(db)
        if unreadable := [
            str(name) for name in loaded.tables if name in catalogs and not catalogs[name].readable
        ]:
            raise SetupError(
                f"the database role cannot read {', '.join(unreadable)}", "Grant it USAGE and SELECT."
            )
        say("\n".join(review.describe(loaded)))
        warnings = list(review.warnings(loaded, catalogs))
        with progress("Checking the data", len(loaded.tables) + 1) as advance:
            async with engine.snapshot(loaded, "UTC") as snapshot:
                faults = await Premises(loaded).violations(snapshot)
                for table in loaded.tables.values():
                    advance()
                    warnings += await bounds_warnings(snapshot, table)

    say()
    for line in (*(f"warning: {each}" for each in warnings), *(f"fault: {each}" for each in faults)):
        say(textwrap.fill(line, 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))
    if faults:
        raise SetupError(
            f"the data contradicts {policy}, so the proxy would refuse the queries that rest on it",
            "Correct the data, or loosen the declarations named above.",
        )
    if warnings and strict:
        raise SetupError(f"{policy} has warnings, and --strict is set")
    say(f"{policy} is sound, and the data meets its premises.")


@app.command()
@command
async def explain(
    sql: str,
    db: Db,
    policy: PolicyPath,
    as_json: AsJson = False,
    epsilon: QueryEpsilon = None,
    route: Route = RouteChoice.auto,
) -> None:
    """Show what EXPLAIN would: a query's route, sensitivity and cost."""
    from dp4sql_proxy.curation.workbench import Workbench
    from dp4sql_proxy.policy.load import load_policy

    async with connected(db) as engine:
        loaded = load_policy(policy, await engine.introspect())
        settings = query_settings(loaded, epsilon, route)
        async with Workbench.open(engine, loaded) as bench:
            explanation = await bench.explain(await bench.prepare(sql), settings)
    say(json.dumps(explanation.document, indent=2) if as_json else "\n".join(explanation.lines))


@app.command()
def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from dp4sql_proxy.policy.format import json_schema

    print(json.dumps(json_schema(), indent=2))
