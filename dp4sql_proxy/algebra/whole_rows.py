"""count(t.*), which counts the rows in which an outer join has not padded `t`."""

from sqlglot import exp

# Such a table gets a column that is never NULL. No real column can have this name.
PRESENT = ""


def count_presence(tree: exp.Expr) -> frozenset[str]:
    """Makes each count(t.*) count that column instead, and gives the aliases that need it."""
    counted = [
        column
        for column in tree.find_all(exp.Column)
        if isinstance(column.this, exp.Star)
        and isinstance(column.parent, exp.Anonymous)
        and column.parent.name == "count"
    ]
    for column in counted:
        column.set("this", exp.Identifier(this=PRESENT, quoted=True))
    return frozenset(column.table for column in counted)
