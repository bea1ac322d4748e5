"""One database behind a proxy, and the same database asked directly."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import psycopg
import yaml

from benchmarks.tpch.load import load
from tests.differential.comparison import HUGE_EPSILON, Mismatch, Truth, run
from tests.support.elsewhere import COPIES, chosen_engines, refused_on, respelt
from tests.support.postgres import create_database
from tests.support.proxy import Proxy

SHOP = Path(__file__).with_name("shop")
POLICIES = Path(__file__).parents[2] / "policies"
ROUTES = ("auto", "inferred")


@contextmanager
def _postgres(database, policy):
    yield database, database.url, policy


# Each copies a PostgreSQL database to its engine, and yields the true database, the `--db` and the policy.
ENGINES = {"postgres": _postgres} | {name: COPIES[name] for name in chosen_engines()}


def create_shop():
    return create_database(
        (SHOP / "schema.sql").read_text() + (SHOP / "rows.sql").read_text(encoding="utf-8")
    )


def create_tpch(scale):
    database = create_database()
    load(database.url, scale)
    return database


def unrationed(policy_file, delta=0.5):
    """A policy's text, with budgets and limits that let a huge ε drown the noise."""
    policy = yaml.safe_load(policy_file.read_text(encoding="utf-8"))
    for protection in policy["protect"].values():
        protection["budget"] = {"epsilon": 10**27, "delta": delta}
        protection.pop("max_query_epsilon", None)
    policy.setdefault("queries", {})["max_epsilon"] = 10**18
    return yaml.safe_dump(policy, sort_keys=False)


class Pair:
    def __init__(self, database, policy, engine="postgres"):
        self._engine = engine
        self._lacking = refused_on(engine)
        self._truths = {}
        with ExitStack() as stack:
            self.database, url, policy = stack.enter_context(ENGINES[engine](database, policy))
            self.proxy = stack.enter_context(Proxy(url, policy))
            self.direct = stack.enter_context(
                self.database.connect(options="-c TimeZone=UTC -c statement_timeout=20s")
            )
            self._cleanup = stack.pop_all()
        self._proxied = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._proxied:
            self._proxied.close()
        self._cleanup.close()

    def check(self, case, route):
        """Raises Mismatch unless the proxy gives PostgreSQL's answer, or the expected refusal."""
        try:
            answer = self.ask(case, route)
        except psycopg.Error as error:
            # A column of a type that the engine lacks is text there, and has no such function or operator.
            if case.title in self._lacking and error.sqlstate in (
                "0A000",
                "42501",
                "42883",
                "42809",
                "42704",
            ):
                return
            if not error.sqlstate or error.sqlstate != case.refusal(route):
                raise Mismatch(f"{error.sqlstate} {error.diag.message_primary or error}") from None
            if error.sqlstate == "42501" and not error.diag.message_hint:
                raise Mismatch("refused with no hint") from None
            return
        if case.refusal(route):
            raise Mismatch(f"answered {answer.rows[:2]}, and should be refused")
        self.truth(case).check(answer)

    def ask(self, case, route):
        if self._proxied is None or self._proxied.closed:
            options = f"-c TimeZone=UTC -c dp4sql.epsilon={HUGE_EPSILON} -c dp4sql.replay=off"
            self._proxied = self.proxy.connect(options=options)
        with _under(self._proxied, [f"SET dp4sql.route = {route}", *case.settings]):
            return run(self._proxied, respelt(case.sql, self._engine), case.parameters)

    def truth(self, case):
        if case.sql not in self._truths or case.settings or case.parameters:
            with _under(self.direct, case.settings):
                self._truths[case.sql] = Truth(
                    self.direct, replace(case, sql=respelt(case.sql, self._engine))
                )
        return self._truths[case.sql]


@contextmanager
def _under(connection, settings):
    for setting in settings:
        connection.execute(setting, prepare=False)
    try:
        yield
    finally:
        if settings and not connection.closed:
            connection.execute("RESET ALL", prepare=False)
