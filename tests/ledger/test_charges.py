import asyncio
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

from dp4sql_proxy.errors import BudgetSpent, SetupError
from dp4sql_proxy.ledger.books import GRID, UnknownAnalyst
from dp4sql_proxy.ledger.ledger import Ledger
from tests.ledger.support import cost, entries, in_loop, opened, pay, policy, spent


@in_loop
async def test_a_budget_is_spent_to_the_last_tenth_and_no_further(location):
    async with opened(location, policy(people=cost("0.3"))) as ledger:
        for _ in range(3):
            (balance,) = await pay(ledger, "0.1")
        assert (balance.spent, balance.left) == (cost("0.3"), cost(0))
        with pytest.raises(BudgetSpent):
            await pay(ledger, "1e-40")


@in_loop
async def test_a_charge_that_one_protection_cannot_pay_takes_nothing_and_says_what_is_left(location):
    async with opened(location, policy(people=cost(10, "1e-6"), pay=cost("0.25"))) as ledger:
        with pytest.raises(BudgetSpent, match=r'"pay".*costs ε = 0.5, and ε = 0.25 is left'):
            await ledger.charge("ann", {"people": cost("0.5"), "pay": cost("0.5")}, "SELECT")
        with pytest.raises(BudgetSpent, match=r"costs δ = 2e-06, and δ = 1e-06 is left"):
            await pay(ledger, 1, "2e-6")
        with pytest.raises(ValueError, match="negative"):
            await pay(ledger, -1)
        assert await spent(ledger) == {"people": 0, "pay": 0}
        assert await entries(ledger) == []


@in_loop
async def test_awkward_fractions_are_rounded_up_so_that_totals_stay_short(location):
    charges = [Fraction(1, n) for n in range(101, 301)]
    async with opened(location) as ledger:
        await asyncio.gather(*(pay(ledger, charge) for charge in charges))
        total = (await spent(ledger))["people"]
    assert sum(charges) < total < sum(charges) + len(charges) * GRID
    assert total.denominator <= GRID.denominator


@in_loop
async def test_racing_charges_share_commits_and_never_overspend(location, monkeypatch):
    async with opened(location) as first, opened(location) as second:
        commits, write = [], first._store.write
        monkeypatch.setattr(first._store, "write", lambda *a, **k: commits.append(k) or write(*a, **k))
        results = await asyncio.gather(
            *(pay(each, 1) for each in [first, second] * 50), return_exceptions=True
        )
        assert sum(isinstance(result, BudgetSpent) for result in results) == 90
        assert commits == [{"durable": True}]
        assert await spent(second) == {"people": 10}
        assert [entry.id for entry in await entries(second)] == list(range(1, 11))


@in_loop
async def test_a_cancelled_charge_lands_whole_or_not_at_all(location):
    async with opened(location, policy(people=cost(1000), pay=cost(1000))) as ledger:
        for turns in range(40):
            doomed = asyncio.create_task(ledger.charge("ann", {"people": cost(1), "pay": cost(1)}, "doomed"))
            bystander = asyncio.create_task(pay(ledger, 1))
            for _ in range(turns):
                await asyncio.sleep(0)
            doomed.cancel()
            await bystander
        landed = sum(entry.statement == "doomed" for entry in await entries(ledger))
        assert 0 < landed < 40
        assert await spent(ledger) == {"people": 40 + landed, "pay": landed}


SPENDER = """
import asyncio, pathlib, sys
from tests.ledger.support import cost, opened, pay, policy

async def spend(location):
    location = location if "://" in location else pathlib.Path(location)
    async with opened(location, policy(people=cost(10**9))) as ledger:
        while await pay(ledger, 1):
            print(flush=True)

asyncio.run(spend(sys.argv[1]))
"""


@in_loop
async def test_killed_processes_lose_no_charge_that_they_were_told_of(location):
    async with opened(location, policy(people=cost(10**9))) as ledger:
        command = [sys.executable, "-c", SPENDER, str(location)]
        spenders = [
            subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) for _ in "abc"
        ]
        try:
            told = sum(len(spender.stdout.read(20)) for spender in spenders)
        finally:
            for spender in spenders:
                spender.kill()
        told += sum(len(spender.stdout.read()) for spender in spenders)
        assert [spender.wait() for spender in spenders] == [-signal.SIGKILL] * 3
        await pay(ledger, 0)  # waits for any commit still under way
        total = (await spent(ledger))["people"]
        assert told <= total <= told + 3
        assert len(await entries(ledger)) == total + 1


@in_loop
async def test_an_allowance_limits_one_analyst_and_survives_their_removal(location):
    async with opened(location) as proxy, await Ledger.open(location) as curator:
        await curator.add_analyst("bob", "old", Fraction(2))
        (balance,) = await pay(proxy, "1.5", analyst="bob")
        assert (balance.analyst_spent, balance.allowance_left) == (Fraction(3, 2), Fraction(1, 2))

        await curator.remove_analyst("bob")
        assert await proxy.verifier("bob") is None
        assert list((await proxy.books()).analysts) == ["ann"]
        with pytest.raises(UnknownAnalyst):
            await pay(proxy, "0.1", analyst="bob")

        await curator.add_analyst("bob", "new", Fraction(2))
        assert await proxy.verifier("bob") == "new"
        with pytest.raises(BudgetSpent, match=r"your allowance.*0.5 is left"):
            await pay(proxy, 1, analyst="bob")
        await pay(proxy, 3)

        await curator.set_allowance("bob", None)
        (balance,) = await pay(proxy, 1, analyst="bob")
        assert (balance.spent.epsilon, balance.analyst_spent) == (Fraction(11, 2), Fraction(5, 2))


@in_loop
async def test_mistakes_with_analysts_are_named_and_change_nothing(location):
    async with opened(location) as ledger:
        for mistake, message in [
            (ledger.add_analyst("ann", "other"), "already exists"),
            (ledger.add_analyst("", "v"), "1 to 63 bytes"),
            (ledger.add_analyst("é" * 32, "v"), "1 to 63 bytes"),
            (ledger.add_analyst("a\nb", "v"), "printable"),
            (ledger.add_analyst("bob", "v", Fraction(-1)), "negative"),
            (ledger.remove_analyst("bob"), "no analyst"),
            (ledger.set_verifier("bob", "v"), "no analyst"),
        ]:
            with pytest.raises(SetupError, match=message):
                await mistake
        assert await ledger.verifier("ann") == "verifier"
        assert list((await ledger.books()).analysts) == ["ann"]
