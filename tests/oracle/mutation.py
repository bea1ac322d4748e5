"""Weakens one function of the product for a while, by swapping one expression in it for another."""

import ast
import inspect
import pkgutil
import sys
import textwrap
from contextlib import contextmanager
from types import CodeType


@contextmanager
def mutated(name, old, new):
    """`name` is as in `inference.rules:select`. The match ignores layout, and every occurrence is swapped."""
    found = pkgutil.resolve_name(f"dp4sql_proxy.{name}")
    function = inspect.unwrap(getattr(found, "fget", None) or getattr(found, "func", found))
    original = function.__code__
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    swap = _Swap(old, new)
    tree = ast.fix_missing_locations(swap.visit(tree))
    assert swap.count, f"{name} no longer holds `{old}`. Give the mutant the rule's new wording."
    constants = compile(tree, original.co_filename, "exec").co_consts
    function.__code__ = next(
        c for c in constants if isinstance(c, CodeType) and c.co_name == original.co_name
    )
    try:
        _clear_caches()
        yield
    finally:
        function.__code__ = original
        _clear_caches()


def _clear_caches():
    """Otherwise a mutant's results would outlive it, in its own cache or in a caller's."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("dp4sql_proxy") else ():
            if hasattr(type(value), "cache_clear"):
                value.cache_clear()


class _Swap(ast.NodeTransformer):
    def __init__(self, old, new):
        self._old, self._new = (ast.parse(f"({text})", mode="eval").body for text in (old, new))
        self.count = 0

    def visit(self, node):
        if ast.dump(node) != ast.dump(self._old):
            return self.generic_visit(node)
        self.count += 1
        return self._new
