"""Serialisation of the library's results as a JSON structure and a byte buffer, without pickle."""

import dataclasses
import json
import sys
from typing import Any

import numpy as np

Packed = dict[str, np.ndarray]
ALIGNMENT_BYTES = 16


def pack(value: Any, shared: Any = None) -> Packed:
    """Serialise scalars, arrays, containers, dataclasses and named tuples, nested to any depth.

    `shared` is an object that `unpack` will also receive, such as the average face. Only a
    reference to it is stored.
    """
    buffer = bytearray()

    def encode(item: Any) -> Any:
        if item is None or isinstance(item, bool | int | float | str):
            return item
        if item is shared:
            return ["shared"]
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            offset = len(buffer)
            buffer.extend(item.tobytes() + bytes(-item.nbytes % ALIGNMENT_BYTES))
            return ["array", item.dtype.str, item.shape, offset]
        if dataclasses.is_dataclass(item):
            fields = {f.name: getattr(item, f.name) for f in dataclasses.fields(item) if f.init}
            return ["dataclass", type(item).__module__, type(item).__name__, encode(fields)]
        members = [encode(member) for member in (item.items() if isinstance(item, dict) else item)]
        return ["container", type(item).__module__, type(item).__name__, members]

    structure = json.dumps(encode(value)).encode()
    return {
        "structure": np.frombuffer(structure, np.uint8),
        "buffer": np.frombuffer(buffer, np.uint8),
    }


def unpack(packed: Packed, shared: Any = None, writeable: bool = True) -> Any:
    """Invert `pack`. Only built-in containers and the library's types are instantiated."""
    buffer = packed["buffer"].view()
    buffer.flags.writeable = writeable

    def decode(item: Any) -> Any:
        match item:
            case ["shared"]:
                return shared
            case ["array", dtype, shape, offset]:
                return np.frombuffer(buffer, dtype, int(np.prod(shape)), offset).reshape(shape)
            case ["container", "builtins", name, members]:
                return {"list": list, "tuple": tuple, "dict": dict}[name](map(decode, members))
            case [tag, module, name, members] if module.startswith("facefuse_lib."):
                cls = getattr(sys.modules[module], name)
                if tag == "container":
                    return cls._make(map(decode, members))
                if dataclasses.is_dataclass(cls) and isinstance(cls, type):
                    return cls(**decode(members))
        return item

    return decode(json.loads(packed["structure"].tobytes()))
