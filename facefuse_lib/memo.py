"""In-memory memoisation that is invalidated when a constant of the library changes.

A result in `functools.cache` outlives the constants that it was computed from, and the disk cache
would then store it under the key of the new ones.
"""

import os
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache, wraps
from importlib import import_module
from operator import is_
from typing import Any, Generic, ParamSpec, TypeVar

from facefuse_lib.fingerprint import (
    UncacheableError,
    find_dependencies,
    hash_code,
    is_library_definition,
)

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _CodeVersion:
    """The `hash_code` of one module, recomputed only when a name that it depends on is rebound.

    Hashing takes milliseconds; comparing the values by identity takes microseconds.
    """

    def __init__(self, module: str) -> None:
        self.module = module
        self.views: list[Iterable] = []  # Live views of the namespaces, not copies.
        for name in find_dependencies(module):
            values = vars(import_module(name)).values()
            classes = [v for v in values if isinstance(v, type) and v.__module__ == name]
            self.views += [values, *(vars(cls).values() for cls in classes)]
        self.state: tuple[list, bytes] = ([], b"")

    def get_digest(self) -> bytes:
        values: list = []
        for view in self.views:
            values += view
        previous_values, digest = self.state
        if len(values) != len(previous_values) or not all(map(is_, values, previous_values)):
            try:
                digest = hash_code([self.module])
            except UncacheableError:
                digest = os.urandom(32)  # Equal to no earlier version.
            self.state = (values, digest)
        return digest


# A function, since a dict would be a global value and hence part of every cache key.
_get_code_version = lru_cache(maxsize=None)(_CodeVersion)


def refresh_code_versions() -> None:
    """Hash the code again at each memo's next use, to detect constants that were mutated in place.

    The disk cache calls this before it computes an entry.
    """
    _get_code_version.cache_clear()


def _get_code_digest(function: Callable) -> bytes | None:
    """Return the hash of the code that `function` depends on, or None if that is not known."""
    if not is_library_definition(function):
        return None
    try:
        return _get_code_version(function.__module__).get_digest()
    except UncacheableError:
        return None


def call_memoised(
    store: dict, function: Callable[..., Result], instance: Any, *args: Any
) -> Result:
    """Return `function(instance, *args)`, memoised in `store`, a dict that belongs to `instance`.

    A function from outside the library is always called, since its constants cannot be tracked.
    """
    digest = _get_code_digest(function)
    if digest is None:
        return function(instance, *args)
    key = (function.__module__, function.__qualname__, args)
    entry = store.get(key)
    if entry is None or entry[0] != digest:
        entry = store[key] = (digest, function(instance, *args))
    return entry[1]


def memoise(
    maxsize: int = 128,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Return a decorator like `functools.lru_cache`, whose keys include the code's version."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @lru_cache(maxsize)
        def call_version(_digest: Hashable, *args: Any, **kwargs: Any) -> Result:
            return function(*args, **kwargs)

        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Result:
            return call_version(_get_code_digest(function) or object(), *args, **kwargs)

        return call

    return decorate


class memoised_property(Generic[Result]):
    """Like `functools.cached_property`, but recomputed after a constant changes."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        self.func = function  # As `cached_property` names it, for `show_source`.
        self.__doc__ = function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return call_memoised(vars(instance).setdefault("_memo_", {}), self.func, instance)
