"""Caches keyed on the IR. An entry keeps its whole query alive, so their number does not bound their size."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_CLEARERS: list[Callable[[], None]] = []


def memoised(entries: int) -> Callable[[F], F]:
    """An `lru_cache` that `forget_all` empties."""

    def decorate(function: F) -> F:
        cached = lru_cache(maxsize=entries)(function)
        _CLEARERS.append(cached.cache_clear)
        return cast(F, cached)

    return decorate


def forget_all() -> None:
    for clear in _CLEARERS:
        clear()
