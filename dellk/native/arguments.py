"""The arguments of a routine as one block of 8-byte words, and the signature that says how to read it."""

import struct
from typing import Any, NamedTuple

import numpy as np

Argument = np.ndarray | int | float | tuple[Any, ...]  # the tuple is a NamedTuple of arguments


class Plain(NamedTuple):
    """An array, or with no axes a scalar."""

    dtype: str
    axes: int


class Group(NamedTuple):
    """A NamedTuple."""

    name: str
    fields: tuple[str, ...]
    kinds: "Signature"


Signature = tuple[Plain | Group, ...]


def pack(arguments: tuple[Any, ...]) -> tuple[Signature, bytes]:
    """One word for a scalar; an address and then the shape for an array; a NamedTuple's fields in their order."""
    signature: list[Plain | Group] = []
    words = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if not (argument.flags.c_contiguous and argument.ndim and argument.dtype.isnative):
                raise ValueError("routines take C-contiguous arrays with at least one axis, in native byte order")
            signature.append(Plain(argument.dtype.char, argument.ndim))
            words.append(struct.pack(f"{1 + argument.ndim}q", argument.ctypes.data, *argument.shape))
        elif hasattr(argument, "_fields"):
            kinds, block = pack(argument)
            signature.append(Group(type(argument).__name__, argument._fields, kinds))
            words.append(block)
        else:
            code = "d" if isinstance(argument, float) else "q"
            signature.append(Plain(code, 0))
            words.append(struct.pack(code, argument))
    return tuple(signature), b"".join(words)
