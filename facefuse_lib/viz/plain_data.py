"""JSON for an exercise's cases and results, which preserves tuples, dtypes, NaN and infinity.

The book's pages run this file in the browser, as they do `checker.py`.
"""

import json
from typing import Any

import numpy as np

INT32 = np.iinfo(np.int32)


def encode_plain_data(value: Any) -> str:
    """Return `value` as JSON. Raise `TypeError` if it holds anything but plain data.

    >>> decode_plain_data(encode_plain_data({1: (np.float32([0.5, np.nan]), None)}))
    {1: (array([0.5, nan], dtype=float32), None)}
    """
    return json.dumps(_encode_value(value), separators=(",", ":"))


def decode_plain_data(text: str) -> Any:
    """Return the value that `encode_plain_data` encoded as `text`."""
    return json.loads(text, object_hook=_decode_object)


def _encode_value(value: Any) -> Any:
    """Return `value` in JSON's types. The one key of each JSON object names its type."""
    is_numpy = type(value) is np.ndarray or isinstance(value, np.generic)
    if is_numpy and value.dtype.kind in "biufU":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: [value.ravel().tolist(), _get_portable_dtype(value), value.shape]}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return [_encode_value(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode_value(list(value))}
    if isinstance(value, dict):
        return {"dict": [_encode_value(list(item)) for item in value.items()]}
    name = f"array of dtype {value.dtype}" if is_numpy else type(value).__name__
    raise TypeError(
        f"a case or result has type {name}. Use only numbers, text, None, NumPy arrays of numbers "
        "or text, and lists, tuples and dicts of those"
    )


def _get_portable_dtype(value: Any) -> str:
    """Return the dtype's code, or "intp" for the default integer where the values fit 32 bits.

    In WebAssembly the default integer has 32 bits, and `np.bincount` and `np.repeat` reject int64.
    """
    if value.dtype == np.intp and np.all((value >= INT32.min) & (value <= INT32.max)):
        return "intp"
    return value.dtype.str


def _decode_object(tagged: dict[str, Any]) -> Any:
    [(kind, content)] = tagged.items()
    if kind == "tuple":
        return tuple(content)
    if kind == "dict":
        return dict(content)
    values, dtype, shape = content
    array = np.array(values, dtype).reshape(shape)
    return array if kind == "array" else array[()]
