"""The accounting: who has spent what, and whether a charge fits."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from dp4sql_proxy.errors import BudgetSpent, Refusal
from dp4sql_proxy.ledger.store import Row, Store, Transaction, placeholders
from dp4sql_proxy.policy.model import Cost
from dp4sql_proxy.release.ports import Balance

# Charges are rounded up to a multiple of this, or the totals' denominators would grow with every charge.
GRID = Fraction(1, 10**30)


class UnknownAnalyst(Refusal):
    sqlstate = "28000"

    def __init__(self, name: str) -> None:
        super().__init__(f'analyst "{name}" no longer has access', "The curator can add them again.")


@dataclass(slots=True)
class Account:
    """One protection's budget and spending."""

    id: int
    name: str
    entity: str
    budget: Cost
    spent: Cost

    @property
    def left(self) -> Cost:
        """Never negative, even where the budget was lowered after it was spent."""
        return Cost(
            _left(self.budget.epsilon, self.spent.epsilon), _left(self.budget.delta, self.spent.delta)
        )


@dataclass(slots=True)
class Analyst:
    name: str
    allowance: Fraction | None  # the most ε that they may spend of each protection
    spent: dict[int, Fraction]  # ε, by the account's id


@dataclass(frozen=True, slots=True)
class Books:
    """The active accounts and some of the analysts, as of one moment."""

    accounts: Mapping[str, Account]
    analysts: Mapping[str, Analyst]

    def charge(self, name: str, costs: Mapping[str, Cost]) -> None:
        """Takes all of `costs`, or raises and takes none."""
        analyst = self._analyst(name)
        for protection, cost in costs.items():
            _check_affordable(cost, _balance(self.accounts[protection], analyst))
        for protection, cost in costs.items():
            account = self.accounts[protection]
            account.spent += cost
            analyst.spent[account.id] = analyst.spent.get(account.id, Fraction(0)) + cost.epsilon

    def balances(self, name: str) -> list[Balance]:
        analyst = self._analyst(name)
        return [_balance(account, analyst) for account in self.accounts.values()]

    def _analyst(self, name: str) -> Analyst:
        if name not in self.analysts:
            raise UnknownAnalyst(name)
        return self.analysts[name]


async def load_books(source: Store | Transaction, analysts: Collection[str] | None) -> Books:
    """With the analysts named, or all of them."""
    return _read_books(await source.fetch(_books_query(analysts), *(analysts or ())))


async def load_accounts(source: Store | Transaction) -> Mapping[str, Account]:
    return (await load_books(source, ())).accounts


async def load_balances(store: Store, analyst: str) -> Sequence[Balance]:
    rows = await store.glance(_books_query([analyst]), analyst)
    return _read_balances(tuple(map(tuple, rows)), analyst)


async def save_spending(transaction: Transaction, books: Books) -> None:
    await transaction.executemany(
        "UPDATE protection SET epsilon_spent = $2, delta_spent = $3 WHERE id = $1",
        [(each.id, str(each.spent.epsilon), str(each.spent.delta)) for each in books.accounts.values()],
    )
    await transaction.executemany(
        "UPDATE analyst SET spent = $2 WHERE name = $1",
        [(each.name, json.dumps(each.spent, default=str)) for each in books.analysts.values()],
    )


def round_up(cost: Cost) -> Cost:
    if cost.epsilon < 0 or cost.delta < 0:
        raise ValueError("a charge cannot be negative")
    return Cost(math.ceil(cost.epsilon / GRID) * GRID, math.ceil(cost.delta / GRID) * GRID)


def _balance(account: Account, analyst: Analyst) -> Balance:
    spent = analyst.spent.get(account.id, Fraction(0))
    allowance_left = None if analyst.allowance is None else _left(analyst.allowance, spent)
    return Balance(account.name, account.spent, account.left, spent, allowance_left)


def _check_affordable(cost: Cost, balance: Balance) -> None:
    budget = f'the privacy budget of "{balance.protection}"'
    allowance = f'your allowance for "{balance.protection}"'
    for what, symbol, asked, left in (
        (budget, "ε", cost.epsilon, balance.left.epsilon),
        (allowance, "ε", cost.epsilon, balance.allowance_left),
        (budget, "δ", cost.delta, balance.left.delta),
    ):
        if left is not None and asked > left:
            lower = "Lower dp4sql.epsilon, or ask" if symbol == "ε" and left else "Ask"
            raise BudgetSpent(
                f"{what} cannot pay for this query: "
                f"it costs {symbol} = {_show(asked)}, and {symbol} = {_show(left)} is left",
                f"{lower} the curator for more. Public queries and recent answers stay free.",
            )


def _left(limit: Fraction, spent: Fraction) -> Fraction:
    return max(limit - spent, Fraction(0))


def _show(amount: Fraction) -> str:
    return f"{float(amount):.10g}"


def _books_query(analysts: Collection[str] | None) -> str:
    """One statement, so that it reads one moment."""
    named = "" if analysts is None else f"AND a.name IN ({placeholders(len(analysts)) or 'NULL'})"
    return f"""
        SELECT p.id, p.name, p.entity, p.epsilon_budget, p.delta_budget, p.epsilon_spent, p.delta_spent,
               a.name, a.allowance, a.spent
        FROM ledger LEFT JOIN protection p ON p.active = 1
        LEFT JOIN analyst a ON a.verifier IS NOT NULL {named} ORDER BY p.id, a.name"""


@lru_cache(maxsize=256)  # between two charges, every replayed answer reads the same rows
def _read_balances(rows: tuple[Row, ...], analyst: str) -> Sequence[Balance]:
    return tuple(_read_books(rows).balances(analyst))


def _read_books(rows: Sequence[Row]) -> Books:
    accounts = {row[1]: row[:7] for row in rows if row[1] is not None}
    analysts = {row[7]: row[7:] for row in rows if row[7] is not None}
    return Books(
        {name: _read_account(row) for name, row in accounts.items()},
        {name: _read_analyst(row) for name, row in analysts.items()},
    )


def _read_account(row: Row) -> Account:
    amounts = [Fraction(text) for text in row[3:]]
    return Account(row[0], row[1], row[2], Cost(*amounts[:2]), Cost(*amounts[2:]))


def _read_analyst(row: Row) -> Analyst:
    name, allowance, spent = row
    return Analyst(
        name,
        None if allowance is None else Fraction(allowance),
        {int(account): Fraction(epsilon) for account, epsilon in json.loads(spent).items()},
    )
