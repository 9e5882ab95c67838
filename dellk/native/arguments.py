"""The arguments of a routine as one block of 8-byte words, and the signature that says how to read it."""

import functools
import struct
from array import array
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
    kinds: Signature


Signature = tuple[Plain | Group, ...]
_INT, _FLOAT = Plain("q", 0), Plain("d", 0)
_OBJECT_HEADER = object.__basicsize__


def pack(arguments: tuple[Any, ...]) -> tuple[Signature, bytes]:
    """One word for a scalar or an array, and a NamedTuple's fields in their order.

    An array's word points to its fields in NumPy's C interface, so the block is valid only while the array lives.
    """
    signature: list[Plain | Group] = []
    words: list[int] = []
    _add(arguments, signature, words)
    return tuple(signature), array("q", words).tobytes()


def _add(arguments: tuple[Any, ...], signature: list[Plain | Group], words: list[int]) -> None:
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            signature.append(_array_kind(argument.dtype, argument.ndim, argument.flags.c_contiguous))
            words.append(id(argument) + _OBJECT_HEADER)
        elif isinstance(argument, float):
            signature.append(_FLOAT)
            words += struct.unpack("q", struct.pack("d", argument))
        elif hasattr(argument, "_fields"):
            kinds: list[Plain | Group] = []
            _add(argument, kinds, words)
            signature.append(Group(type(argument).__name__, argument._fields, tuple(kinds)))
        else:
            signature.append(_INT)
            words.append(argument)


@functools.cache
def _array_kind(dtype: np.dtype, axes: int, is_contiguous: bool) -> Plain:
    if not (is_contiguous and axes and dtype.isnative):
        raise ValueError("routines take C-contiguous arrays with at least one axis, in native byte order")
    return Plain(dtype.char, axes)
