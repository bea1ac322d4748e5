"""The relational-algebra IR, lowering into it from sqlglot, and printing it as SQL."""
