"""One small schema with every shape of ownership, for directed cases.

customer ← orders ← line → part        customer ⇇ transfer        customer ← card, visit
customer ← payment → orders (the same customer's, if any)
"""

from dataclasses import replace

from tests.oracle.world import DEL, PUB, Column, Protection, Reference, Table, World

_IDS = tuple(range(1, 13))
_VALUES = [
    Column("x", "int", (-2, 0, 3), declared={"range": [-2, 3]}),
    Column("y", "int", (-9, 1, 5, 50), nullable=True, declared={"range": [1, 5]}),
    Column("z", "numeric", ("1.0", "1.00")),
    Column("g", "text", ("u", "v", "w"), declared={"values": ["u", "v", "w"]}),
    Column("note", "text", tuple("abcd")),
]


def shop(guests=False, labels=None, second=None):
    """With `guests`, an order need not have a customer, and at most one has a code.

    Where the customers' `labels` are silent, payment and the children of DEL are DEL, and the rest PUB.
    `second` gives the labels of a second protection, whose entity is the first table that they name.
    """
    tables = [
        _table("part"),
        _table("customer"),
        _table("orders", customer_id=("customer", guests)),
        _table("line", order_id=("orders", False), part_id=("part", False)),
        _table("payment", customer_id=("customer", False), order_id=("orders", True)),
        _table("transfer", sender_id=("customer", False), receiver_id=("customer", False)),
        _table("card", customer_id=("customer", True)),
        _table("visit", customer_id=("customer", True)),
    ]
    world = World("guest_shop" if guests else "shop", tables, [])
    _, customer, orders, _, payment, _, card, visit = tables
    for table in (customer, orders):
        table.columns.append(_key("code", nullable=True))
        table.unique.append(("code",))
    if guests:
        orders.columns[-1] = replace(orders.column("code"), domain=(1,))
    card.max_frequency["customer_id",] = 1
    orders.max_frequency["customer_id", "note"] = 1
    payment.same_owner = tuple(payment.references)
    visit.columns, visit.primary_key = visit.columns[1:], ()
    protections = [
        _protection(world, "customers", "customer", {"payment": DEL} | (labels or {"customer": DEL}))
    ]
    if second:
        protections.append(_protection(world, "second", next(iter(second)), second))
    return replace(world, protections=protections)


def _table(name, **parents):
    keys = [_key("id"), *(_key(column, nullable) for column, (_, nullable) in parents.items())]
    references = [Reference((column,), parent, ("id",)) for column, (parent, _) in parents.items()]
    return Table(name, keys + _VALUES, ("id",), [], references, {(column,): 2 for column in parents})


def _key(name, nullable=False):
    return Column(name, "int", _IDS, nullable, {"range": [_IDS[0], _IDS[-1]]})


def _protection(world, name, entity, given):
    labels = {}
    for table in map(world.table, world.owned_tables(entity)):
        orphaned = any(labels.get(reference.parent) == DEL for reference in table.references)
        label = given.get(table.name, DEL if orphaned else PUB)
        labels[table.name] = label if label in (DEL, PUB) else tuple(label)
    return Protection(name, entity, labels)
