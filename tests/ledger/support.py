import asyncio
import functools
from contextlib import asynccontextmanager
from fractions import Fraction

from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.policy.model import Cost, Policy, Protection, QueryRules
from dp4sql_proxy.policy.schema import TableName


def in_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


def cost(epsilon, delta=0):
    return Cost(Fraction(str(epsilon)), Fraction(str(delta)))


def policy(fingerprint="first", entity="people", **budgets):
    budgets = budgets or {"people": cost(10, "1e-6")}
    protections = [Protection(name, TableName("public", entity), each, {}) for name, each in budgets.items()]
    return Policy({}, tuple(protections), QueryRules(), fingerprint)


@asynccontextmanager
async def opened(location, adopted=None):
    """A ledger that serves a policy, and knows the analyst ann."""
    async with await Ledger.open(location) as ledger:
        await ledger.adopt(adopted or policy())
        if not await ledger.verifier("ann"):
            await ledger.add_analyst("ann", "verifier")
        yield ledger


async def pay(ledger, epsilon, delta=0, analyst="ann", protection="people"):
    return await ledger.charge(analyst, {protection: cost(epsilon, delta)}, "SELECT count(*) FROM people")


async def spent(ledger):
    return {account.name: account.spent.epsilon for account in await ledger.accounts()}


async def entries(ledger, **filters):
    return [entry async for entry in ledger.audit(**filters)]
