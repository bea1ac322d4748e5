import pytest

from dp4sql_proxy.errors import BudgetSpent, SetupError, Unavailable
from tests.ledger.support import cost, in_loop, opened, pay, policy, spent


@in_loop
async def test_a_renamed_protection_stops_the_start_until_its_spending_follows(location):
    async with opened(location) as ledger:
        await pay(ledger, 4)
        with pytest.raises(SetupError, match="dp4sql protection rename people NEW_NAME"):
            await ledger.adopt(policy(users=cost(10)))
        await pay(ledger, 1)  # the old policy still serves

        await ledger.rename_protection("people", "users")
        await ledger.adopt(policy(users=cost(10)))
        (balance,) = await ledger.balances("ann")
        assert (balance.protection, balance.left.epsilon, balance.analyst_spent) == ("users", 5, 5)


@in_loop
async def test_a_new_entity_stops_the_start_too(location):
    async with opened(location) as ledger:
        await pay(ledger, 4)
        with pytest.raises(SetupError, match="rename people people --entity persons"):
            await ledger.adopt(policy(entity="persons"))
        await ledger.rename_protection("people", "people", "persons")
        await ledger.adopt(policy(entity="persons"))
        assert await spent(ledger) == {"people": 4}


@in_loop
async def test_a_removed_protection_returns_with_its_spending(location):
    both = policy(people=cost(10), pay=cost(10))
    async with opened(location, both) as ledger:
        await pay(ledger, 4, protection="pay")
        await ledger.remove_protection("pay")
        await ledger.adopt(policy())
        assert await spent(ledger) == {"people": 0}
        with pytest.raises(SetupError, match="already holds"):
            await ledger.rename_protection("people", "pay")
        with pytest.raises(SetupError, match="It has: people"):
            await ledger.remove_protection("pay")
        await ledger.adopt(both)
        assert await spent(ledger) == {"people": 0, "pay": 4}


@in_loop
async def test_changing_a_budget_keeps_the_spending(location):
    async with opened(location) as ledger:
        await pay(ledger, 8)
        await ledger.adopt(policy(people=cost(5)))
        with pytest.raises(BudgetSpent, match="ε = 0 is left"):
            await pay(ledger, 1)
        await ledger.adopt(policy(people=cost(20)))
        assert (await pay(ledger, 1))[0].left.epsilon == 11


@in_loop
async def test_a_replica_that_does_not_know_a_new_protection_charges_nothing(location):
    async with opened(location) as stale, opened(location, policy(people=cost(10), pay=cost(1))) as fresh:
        with pytest.raises(Unavailable, match="no longer those of this proxy's policy"):
            await pay(stale, 1)
        assert await spent(fresh) == {"people": 0, "pay": 0}
