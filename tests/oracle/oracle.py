"""Runs the real release path on a database and on its neighbours, and compares the transcripts."""

import asyncio
import random
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from unittest.mock import AsyncMock, patch

from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.engines.base import SqlError
from dp4sql_proxy.errors import LimitExceeded, Unsupported, WouldReveal
from dp4sql_proxy.mechanisms import caps, noise
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.planner.estimation import tallies
from dp4sql_proxy.policy.load import parse_policy
from dp4sql_proxy.release import pacing
from dp4sql_proxy.release.answer import Stream
from dp4sql_proxy.release.releaser import Releaser
from tests.oracle.backing import PostgresBacking
from tests.oracle.queries import Statement
from tests.oracle.transcript import Leak, Scribe, compare

ROUTES = ("inferred", "capped", "auto")
MOST_CELLS = 5000  # a larger release is slow and shows no more, so it makes no case


@dataclass(frozen=True)
class Question:
    statement: Statement
    query: Query
    settings: Settings
    route: str  # the one that the planner took


@dataclass(frozen=True)
class Case:
    """One question, on one pair of neighbours."""

    question: Question
    used: Fraction = Fraction(0)  # the largest share of a claimed sensitivity that the pair reached
    fault: Exception | None = None

    def check(self):
        if self.fault:
            raise self.fault


class Oracle:
    """Holds many worlds, since a backing database and a mirror are slow to start."""

    def __init__(self, worlds, backing=PostgresBacking):
        with ExitStack() as stack:
            self.run = stack.enter_context(asyncio.Runner()).run
            self.backing = backing()
            schema = self.run(self.backing.open(worlds))
            stack.callback(lambda: self.run(self.backing.close()))
            self._schema = schema
            policies = [self.policy(world) for world in worlds]
            tables = {name: table for policy in policies for name, table in policy.tables.items()}
            self.mirror = self.run(
                Mirror.start(
                    replace(policies[0], tables=tables), self.backing.engine.collation, connections=5
                )
            )
            stack.callback(lambda: self.run(self.mirror.close()))
            self._cleanup = stack.pop_all()

    def policy(self, world):
        own = {name: table for name, table in self._schema.items() if name.schema == world.name}
        return parse_policy(world.policy(), own)

    def trial(self, world):
        """The world may have other protections than it was opened with, but no other tables."""
        return Trial(self, world)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()


class Trial:
    def __init__(self, oracle, world):
        self._oracle, self._world, self._policy = oracle, world, oracle.policy(world)
        self._scribe, self.dialect = Scribe(), oracle.backing.engine.dialect
        self._releaser = Releaser(self._policy, self, self._scribe)

    def questions(self, statement, epsilon=1, routes=ROUTES):
        """The statement under each setting of the route that answers it."""
        return self._oracle.run(self._questions(statement, Fraction(epsilon), routes))

    def explain(self, question):
        return self._oracle.run(self._releaser.explain(question.query, question.settings))

    def cases(self, questions, database, neighbours, seed=0):
        with (
            patch.object(noise, "perturb", self._scribe.perturb),
            patch.object(caps, "best_cap", self._scribe.best_cap),
            patch.object(
                tallies, "_MOST_GROUPS_BY_RUNG", 0 if seed % 3 == 2 else 20_000
            ),  # two scans, or one
            patch.object(pacing, "asyncio", AsyncMock()),  # the delays that mask timing
        ):
            return self._oracle.run(self._cases(questions, database, neighbours, seed))

    @asynccontextmanager
    async def snapshot(self, _policy, _time_zone):
        """To the releaser we are the engine, so that all the questions share one snapshot."""
        yield self._snapshot

    async def _questions(self, statement, epsilon, routes):
        try:
            query = Query(
                await self._oracle.mirror.resolve(statement.sql, (), {"search_path": self._world.name})
            )
        except SqlError as error:
            raise AssertionError(f"{error}: {statement.sql}") from None
        found = []
        for route in routes:
            settings = Settings(epsilon, route, replay=False)
            try:
                plan = await self._releaser._plan(query, settings)
            except (WouldReveal, Unsupported, LimitExceeded):
                continue
            found.append(Question(statement, query, settings, plan.route))
            if not plan.steps:
                break
        return found

    async def _cases(self, questions, database, neighbours, seed):
        ours = await self._transcripts(questions, database, seed, [None] * len(questions))
        cases = [Case(q, fault=t) for q, t in zip(questions, ours, strict=True) if isinstance(t, Exception)]
        answered = {
            question: transcript
            for question, transcript in zip(questions, ours, strict=True)
            if not isinstance(transcript, Exception) and sum(map(len, transcript.outputs)) <= MOST_CELLS
        }
        for neighbour in neighbours:
            stored = self._reordered(neighbour.database, random.Random(seed))
            theirs = await self._transcripts(answered, stored, seed, answered.values())
            for (question, a), b in zip(answered.items(), theirs, strict=True):
                cases.append(self._case(question, a, b, neighbour))
                if fault := cases[-1].fault:
                    fault.add_note(self._describe(question, database, neighbour))
        return cases

    def _case(self, question, ours, theirs, neighbour):
        if isinstance(theirs, Exception):
            return Case(question, fault=theirs)
        try:
            return Case(question, compare(ours, theirs, neighbour.protection, question.settings.epsilon))
        except Leak as leak:
            return Case(question, fault=leak)

    async def _transcripts(self, questions, database, seed, leaders):
        """For each question, its transcript or an error that should not have happened."""
        await self._oracle.backing.hold(self._world, database)
        engine = self._oracle.backing.engine
        transcripts, self._snapshot = [], None
        async with AsyncExitStack() as stack:
            for question, leader in zip(questions, leaders, strict=True):
                if self._snapshot is None:
                    self._snapshot = await stack.enter_async_context(engine.snapshot(self._policy, "UTC"))
                transcripts.append(self._scribe.begin(f"{seed} {question.statement.sql}", leader))
                try:
                    transcripts[-1].answer = await self._answer(question)
                    continue
                except (SqlError, LimitExceeded, Unsupported) as refusal:  # fine, if both sides get it
                    transcripts[-1].answer = refusal.message
                except Exception as error:
                    error.add_note(f"{question.statement.sql}\n{question.settings}")
                    transcripts[-1] = error
                await stack.aclose()
                self._snapshot = None
        return transcripts

    async def _answer(self, question):
        answer = await self._releaser.answer(
            question.query, question.settings, "oracle", question.statement.sql
        )
        if isinstance(answer, Stream):
            rows = [tuple(row) async for chunk in answer.chunks for row in chunk]
            # With no private table in the query, the order is the engine's, and DuckDB's threads race for it.
            if all(self._world.is_public(table.name) for table in question.query.resolved.tables):
                rows.sort(key=repr)
            return rows, answer.notice
        return answer.parameters, answer.notice, answer.sql

    def _reordered(self, database, rng):
        """The order in which a private table is stored is private too."""
        return {
            name: rows if self._world.is_public(name) else rng.sample(rows, len(rows))
            for name, rows in database.items()
        }

    def _describe(self, question, database, neighbour):
        lines = [question.statement.sql, str(question.settings), self._world.ddl(), self._world.policy()]
        lines.append(f"Under {neighbour.protection.name}, the entity is {neighbour.entity}.")
        for table in self._world.tables:
            before, after = database[table.name], neighbour.database[table.name]
            marked = [(" " if row in after else "-", row) for row in before]
            marked += [("+", row) for row in after if row not in before]
            lines.append(f"{table.name}({', '.join(column.name for column in table.columns)})")
            lines += [f" {mark} {', '.join(str(row[c.name]) for c in table.columns)}" for mark, row in marked]
        return "\n".join(lines)
