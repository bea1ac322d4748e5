"""Gives the IR PostgreSQL's meaning in another engine's SQL, or refuses.

The meaning is written once, here, in terms of small primitives. An engine supplies a `Vocabulary`, which
spells those primitives so that none can raise. What it has no spelling for is refused.
"""
