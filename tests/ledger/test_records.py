"""Replays and the audit trail."""

import time

from dp4sql_proxy.ledger import audit, replays
from tests.ledger.support import cost, entries, in_loop, opened, pay, policy


@in_loop
async def test_a_replay_reaches_other_proxies_and_expires_by_the_clock(location, monkeypatch):
    async with opened(location) as first, opened(location) as second:
        assert await second.recall("key", 60) is None
        await first.remember("key", "[1, 'é']")
        assert (await second.recall("key", 60)).payload == "[1, 'é']"

        await first.remember("key", "fresher")
        later = time.time() + 1000
        monkeypatch.setattr(time, "time", lambda: later)
        replay = await second.recall("key", 2000)
        assert replay.payload == "fresher"
        assert replay.age_seconds >= 1000
        assert await second.recall("key", 1000) is None


@in_loop
async def test_replays_outlive_a_restart_and_not_an_edit_of_the_policy(location):
    async with opened(location) as ledger:
        await ledger.remember("key", "answer")
    async with opened(location) as stale:
        assert await stale.recall("key", 60)
        async with opened(location, policy("edited")) as edited:
            await stale.remember("late", "answer")
            assert await edited.recall("key", 60) is None
            assert await edited.recall("late", 60) is None
        await stale.adopt(policy())
        assert await stale.recall("key", 60) is None


@in_loop
async def test_stored_replays_are_bounded_and_the_oldest_go_first(location, monkeypatch):
    monkeypatch.setattr(replays, "MAX_STORED_BYTES", 40_000)
    monkeypatch.setattr(replays, "MAX_MEMORY_BYTES", 4_000)
    async with opened(location) as ledger:
        for n in range(100):
            await ledger.remember(str(n), "x" * 1000)
        kept = [n for n in range(100) if await ledger.recall(str(n), 60)]
    assert 20 <= len(kept) <= 40
    assert kept == list(range(100 - len(kept), 100))


@in_loop
async def test_the_audit_trail_keeps_order_and_is_read_in_pages(location, monkeypatch):
    monkeypatch.setattr(audit, "PAGE_ENTRIES", 3)
    async with opened(location) as ledger:
        for n in range(10):
            await ledger.record("ann" if n % 2 else "bob", f"SELECT {n}", "exact")
        await pay(ledger, "0.5", "1e-8")
        await ledger.record("ann", "SELECT *", "refused", "reveals rows")
    async with opened(location) as ledger:
        *free, charged, refused = await entries(ledger)
        assert [entry.statement for entry in free] == [f"SELECT {n}" for n in range(10)]
        assert (charged.outcome, charged.costs) == ("charged", {"people": cost("0.5", "1e-8")})
        assert (refused.outcome, refused.detail, refused.costs) == ("refused", "reveals rows", {})
        assert [entry.id for entry in await entries(ledger, after=9)] == [10, 11, 12]
        assert [entry.id for entry in await entries(ledger, analyst="bob", last=2)] == [7, 9]
        assert len(await entries(ledger, last=100)) == 12


@in_loop
async def test_any_text_can_be_audited_and_only_free_statements_are_shortened(location):
    long = "x" * (audit.MAX_FREE_CHARACTERS + 5)
    async with opened(location) as ledger:
        await ledger.record("ann", "'); DROP TABLE audit; -- $1 \0 \udc80", "refused")
        await ledger.record("ann", long, "exact")
        await ledger.charge("ann", {"people": cost(1)}, long)
        odd, free, charged = (entry.statement for entry in await entries(ledger))
    assert odd == r"'); DROP TABLE audit; -- $1 \x00 \udc80"
    assert free.endswith("x [5 more characters]")
    assert charged == long
