"""Content hashes of values and of the library code that they depend on: the basis of cache keys."""

import dataclasses
import hashlib
import re
import runpy
from collections.abc import Iterable, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from facefuse_lib.errors import is_system_failure

LIBRARY_DIRECTORY = Path(__file__).parent
# Read at import: a running kernel keeps its old code when a student edits the files.
SOURCES = {path: path.read_bytes() for path in LIBRARY_DIRECTORY.rglob("*.py")}
# Types whose `repr` determines their value.
SCALAR_TYPES = (str, int, float, type(None), bytes, slice, range, np.generic)
# Large read-only objects, each with its digest once that is computed. No other module may import
# this: its content would then be part of every key.
IMMUTABLE_DIGESTS: WeakKeyDictionary[Any, bytes] = WeakKeyDictionary()


class UncacheableError(Exception):
    """The result depends on something that cannot be hashed, such as a user-defined class."""


class ContentHasher:
    """Hashes values, and collects in `modules` the library modules that define their types.

    It supports scalars, arrays, paths, containers, and the library's classes and functions.
    Anything else raises `UncacheableError` if `strict`, and is otherwise hashed by its type alone.
    """

    def __init__(self, strict: bool = True) -> None:
        self.strict = strict
        self.modules: set[str] = set()
        self._hash_file = cache(_hash_file)  # Thousands of simulated scans name one model file.

    def digest(self, value: Any) -> bytes:
        """Return the 32-byte SHA-256 digest of `value`."""
        digest = hashlib.sha256(type(value).__name__.encode())
        for part in self._encode(value):
            digest.update(part)
        return digest.digest()

    def _encode(self, value: Any) -> Iterable[bytes]:
        """Return the bytes that distinguish `value` from other values of its type."""
        if isinstance(value, SCALAR_TYPES):
            return [repr(value).encode()]
        if hasattr(type(value), "__dataclass_fields__"):
            return [*self._encode(type(value)), self._hash_fields(value)]
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [f"{value.dtype}{value.shape}".encode(), value.tobytes()]
        if isinstance(value, Path):
            return [self._hash_file(value)]
        if isinstance(value, list | tuple | Mapping):
            return map(self.digest, value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, re.Pattern):
            return self._encode((value.pattern, value.flags))
        if isinstance(value, partial):
            return self._encode((value.func, value.args, value.keywords))
        if isinstance(value, type | FunctionType):
            if is_library_definition(value):
                self.modules.add(value.__module__)
            elif self.strict:
                raise UncacheableError(value.__qualname__)
            return [f"{value.__module__}.{value.__qualname__}".encode()]
        if self.strict:
            raise UncacheableError(type(value).__name__)
        return []

    def _hash_fields(self, instance: Any) -> bytes:
        """Hash a dataclass's fields and any other attributes, except the fitted ones."""
        options = instance.__dataclass_params__
        if not options.frozen:
            attributes = vars(instance)
            return self.digest({k: v for k, v in attributes.items() if not k.endswith("_")})
        stored_digest = None if options.eq else IMMUTABLE_DIGESTS.get(instance)
        if stored_digest:
            return stored_digest
        fields = dataclasses.fields(instance)
        digest = self.digest([getattr(instance, field.name) for field in fields if field.init])
        if stored_digest is not None:
            IMMUTABLE_DIGESTS[instance] = digest
        return digest


def is_library_definition(definition: Any) -> bool:
    """Whether a function or class is importable from the library by its name."""
    module = getattr(definition, "__module__", None) or ""
    name = getattr(definition, "__qualname__", "<anonymous>")
    return module.partition(".")[0] == LIBRARY_DIRECTORY.name and "<" not in name


def mark_immutable(instances: Iterable[Any]) -> None:
    """Declare these objects read-only, so that each is hashed only once."""
    IMMUTABLE_DIGESTS.update(dict.fromkeys(instances, b""))


def compute_fingerprints(values: Iterable[Any]) -> list[str]:
    """Return a cache key per value: a hash of its content and of the code that all depend on."""
    hasher = ContentHasher()
    digests = [hasher.digest(value) for value in values]
    code_digest = hash_code(hasher.modules)
    return [hashlib.sha256(code_digest + digest).hexdigest()[:32] for digest in digests]


def _hash_file(path: Path) -> bytes:
    """Hash a file's path and content. A missing or unreadable file is for its reader to report."""
    encoded_path = repr(path.name if LIBRARY_DIRECTORY in path.parents else str(path)).encode()
    try:
        with path.open("rb") as file:
            return encoded_path + hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        if is_system_failure(error):
            raise UncacheableError(f"{path} could not be hashed") from error
        return encoded_path + str(error.errno).encode()


def hash_code(modules: Iterable[str]) -> bytes:
    """Hash the source and the current global values of `modules` and of their dependencies.

    A constant that is reassigned in a notebook therefore changes the hash, though no file changes.
    """
    dependencies = sorted(set().union(*map(find_dependencies, modules)) - {__name__})
    paths = map(_get_source_path, dependencies)
    sources = [_hash_source(path, path.stat().st_mtime_ns) for path in paths]
    values = [_collect_values(import_module(module), module) for module in dependencies]
    return ContentHasher(strict=False).digest((sources, values))


def _collect_values(namespace: ModuleType | type, module: str) -> list:
    """Return the names, then the values, in a module and in the classes that it defines."""
    values: dict[str, Any] = {}
    for name, value in vars(namespace).items():
        is_function = isinstance(value, FunctionType)
        if is_function and value.__module__ == "__main__":
            raise UncacheableError(f"{name} was replaced")  # It may be redefined under one name.
        if name.startswith("__") or isinstance(value, ModuleType):
            continue
        if type(value).__name__ == "CPUDispatcher":  # Avoids importing Numba.
            _check_compiled_constants(value.py_func)
        if isinstance(value, type) and value.__module__ == module:
            values[name] = _collect_values(value, module)
        elif is_function and value.__module__ == module and value.__defaults__:
            values[name] = (value, value.__defaults__)
        else:
            values[name] = value
    return [" ".join(values), *values.values()]  # A third as many digests as a dict needs.


def _check_compiled_constants(kernel: FunctionType) -> None:
    """Raise `UncacheableError` if a global constant that a Numba kernel reads was reassigned.

    The kernel keeps the value that it was compiled with, which may be either of the two.
    """
    for name in kernel.__code__.co_names:
        value = kernel.__globals__.get(name)
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            hasher = ContentHasher(strict=False)
            if hasher.digest(value) != hasher.digest(_execute_source(kernel.__module__).get(name)):
                raise UncacheableError(f"{name} is compiled into {kernel.__name__}")


@cache
def _execute_source(module: str) -> dict[str, Any]:
    """Return the globals of a library module as its source defines them."""
    return runpy.run_path(str(_get_source_path(module)))


@cache
def _hash_source(path: Path, _modification_time: int) -> bytes:
    """Hash one source file. It is read again whenever its modification time changes."""
    if path.read_bytes() != SOURCES[path]:
        raise UncacheableError(f"{path} was edited while the program was running")
    return hashlib.sha256(SOURCES[path]).digest()


@cache
def _get_source_path(module: str) -> Path:
    stem = LIBRARY_DIRECTORY.parent.joinpath(*module.split("."))
    return stem / "__init__.py" if stem / "__init__.py" in SOURCES else stem.with_suffix(".py")


@cache
def find_dependencies(module: str) -> frozenset[str]:
    """Return a library module and every library module that it imports, transitively."""
    visited = set()
    pending = [module]
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            pending += _list_library_imports(_get_source_path(name))
    return frozenset(visited)


@cache
def _list_library_imports(path: Path) -> list[str]:
    """Return the library modules that a file imports, `from package import module` included."""
    if path not in SOURCES:
        raise UncacheableError(f"{path} was added while the program was running")
    pattern = rf"^\s*(?:from|import) ({LIBRARY_DIRECTORY.name}[\w.]*)(?: import (\([^)]*|.*))?"
    modules = []
    for module, names in re.findall(pattern, SOURCES[path].decode(), re.M):
        modules.append(module)
        candidates = [f"{module}.{name}" for name in re.findall(r"\w+", names)]
        modules += [name for name in candidates if _get_source_path(name) in SOURCES]
    return modules
