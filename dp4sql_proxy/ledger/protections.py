"""Keeping the ledger's accounts in step with the policy. Spending follows a protection's name and entity."""

import shlex

from dp4sql_proxy.errors import SetupError
from dp4sql_proxy.ledger.books import Account, load_accounts
from dp4sql_proxy.ledger.store import Transaction
from dp4sql_proxy.policy.model import Policy


async def adopt(transaction: Transaction, policy: Policy) -> None:
    """Opens an account for each new protection, sets the budgets, and clears another policy's replays."""
    entities = entities_of(policy)
    for account in (await load_accounts(transaction)).values():
        if entities.get(account.name) != account.entity:
            raise _mismatch(account, entities.get(account.name))
    await transaction.executemany(
        """INSERT INTO protection
           VALUES ((SELECT coalesce(max(id), 0) + 1 FROM protection), $1, $2, 1, $3, $4, '0', '0')
           ON CONFLICT (name, entity) DO UPDATE SET active = 1, epsilon_budget = $3, delta_budget = $4""",
        [(p.name, str(p.entity), str(p.budget.epsilon), str(p.budget.delta)) for p in policy.protections],
    )
    if await transaction.fetch(
        "UPDATE ledger SET policy = $1 WHERE policy <> $1 RETURNING 1", policy.fingerprint
    ):
        await transaction.execute("DELETE FROM replay")


async def rename(transaction: Transaction, old: str, new: str, entity: str | None) -> None:
    account = await _find(transaction, old)
    entity = entity or account.entity
    if await transaction.fetch(
        "SELECT 1 FROM protection WHERE id <> $1 AND name = $2 AND (active = 1 OR entity = $3)",
        account.id,
        new,
        entity,
    ):
        raise SetupError(
            f'the ledger already holds the spending of a protection "{new}"', "Choose another name."
        )
    await transaction.execute(
        "UPDATE protection SET name = $2, entity = $3 WHERE id = $1", account.id, new, entity
    )


async def remove(transaction: Transaction, name: str) -> None:
    """The row stays, so that a protection which returns finds its spending again."""
    account = await _find(transaction, name)
    await transaction.execute("UPDATE protection SET active = 0 WHERE id = $1", account.id)


def entities_of(policy: Policy) -> dict[str, str]:
    return {protection.name: str(protection.entity) for protection in policy.protections}


async def _find(transaction: Transaction, name: str) -> Account:
    accounts = await load_accounts(transaction)
    if name not in accounts:
        raise SetupError(
            f'the ledger has no protection "{name}"', f"It has: {', '.join(accounts) or 'none'}."
        )
    return accounts[name]


def _mismatch(account: Account, entity: str | None) -> SetupError:
    name = shlex.quote(account.name)
    if entity is None:
        fault, carry = "the policy has no such protection", f"{name} NEW_NAME"
    else:
        fault, carry = (
            f"the policy gives it the entity {entity}",
            f"{name} {name} --entity {shlex.quote(entity)}",
        )
    return SetupError(
        f'the ledger holds the spending of "{account.name}" (entity {account.entity}), but {fault}',
        f"Carry the spending over with `dp4sql protection rename {carry}`, "
        f"or close the account with `dp4sql protection remove {name}`.",
    )
