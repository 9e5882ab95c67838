"""Compile a Numba function to an object file that runs without Numba."""

import ctypes
import importlib
import itertools
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import intrinsic

from dellk.errors import DellkError
from dellk.native import machine
from dellk.native.arguments import Group, Plain, Signature

if numba.config.DISABLE_JIT:
    raise DellkError("NUMBA_DISABLE_JIT is set, but dellk's routines only run compiled; unset it")

# Without Numba's runtime (_nrt) the code links to nothing but the C library, and cannot allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = numba.njit(**_OPTIONS)
# For a small function that takes many arrays, which cost more to pass than to use.
inlined = numba.njit(**_OPTIONS, forceinline=True)


def compile_to_object(module: str, name: str, signature: Signature) -> bytes:
    """Machine code for `SYMBOL(block)`, which calls the function on the arguments packed in the block."""
    function = getattr(importlib.import_module(module), name)
    unpack = _unpacker(numba.types.Tuple([_numba_type(kind) for kind in signature]))

    @compiled
    def entry(block: Any) -> int:
        return numba.int64(function(*unpack(block)))

    arguments = (numba.types.CPointer(numba.int64),)
    entry.compile(arguments)
    code = llvm.parse_assembly(entry.inspect_llvm(arguments))
    _require_self_contained(code)
    code.get_function(entry.overloads[arguments].fndesc.llvm_func_name).name = machine.SYMBOL
    return machine.target_machine().emit_object(code)


def _require_self_contained(code: Any) -> None:
    """Code that needs Numba's helpers or this process's addresses would crash the next process that loads it."""
    process = ctypes.CDLL(None)
    for value in (*code.functions, *code.global_variables):
        foreign = value.is_declaration and not value.name.startswith("llvm.") and not hasattr(process, value.name)
        if foreign or value.name.startswith("numba.dynamic.globals"):
            raise RuntimeError(f"it needs {value.name}, which exists only while Numba is loaded")


def _numba_type(kind: Plain | Group) -> Any:
    if isinstance(kind, Group):
        members = [_numba_type(member) for member in kind.kinds]
        return numba.types.BaseTuple.from_types(members, namedtuple(kind.name, kind.fields))
    scalar = numba.from_dtype(np.dtype(kind.dtype))
    return numba.types.Array(scalar, kind.axes, "C") if kind.axes else scalar


def _unpacker(arguments_type: Any) -> Any:
    """The inverse of `arguments.pack`, as a function that compiled code can call."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offsets = itertools.count()

        def next_word() -> Any:
            return builder.load(builder.gep(values[0], [context.get_constant(numba.int64, next(offsets))]))

        return _read(context, builder, arguments_type, next_word)

    @intrinsic
    def unpack(_: Any, block: Any) -> Any:
        return arguments_type(block), generate

    return unpack


def _read(context: Any, builder: Any, kind: Any, next_word: Callable[[], Any]) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, member, next_word) for member in kind])
    if not isinstance(kind, numba.types.Array):
        return builder.bitcast(next_word(), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    # NumPy's array starts with the address of its data, its number of axes and the address of its shape.
    address, _, shape_address = _words_at(builder, next_word(), 3)
    data = builder.inttoptr(address, array.data.type)
    shape = _words_at(builder, shape_address, kind.ndim)
    item_size = context.get_constant(numba.int64, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [item_size]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
    return array._getvalue()


def _words_at(builder: Any, address: Any, count: int) -> list[Any]:
    words = builder.inttoptr(address, address.type.as_pointer())
    return [builder.load(builder.gep(words, [address.type(place)])) for place in range(count)]
