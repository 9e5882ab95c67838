"""Compile a Numba function to an object file that runs without Numba."""

import importlib
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import intrinsic

from dellk.native import target

# Without Numba's runtime (_nrt) the code links to nothing but the C library, and cannot allocate.
compiled = numba.njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def compile_routine(module: str, name: str, signature: tuple[tuple[str, int], ...], symbol: str) -> bytes:
    """Machine code for `symbol(block)`, which calls the function on the arguments packed in the block."""
    function = getattr(importlib.import_module(module), name)
    scalars = [(numba.from_dtype(np.dtype(code)), axes) for code, axes in signature]
    unpack = _unpacker([numba.types.Array(scalar, axes, "C") if axes else scalar for scalar, axes in scalars])

    @compiled
    def entry(block: Any) -> int:
        return numba.int64(function(*unpack(block)))

    arguments = (numba.types.CPointer(numba.int64),)
    entry.compile(arguments)
    code = llvm.parse_assembly(entry.inspect_llvm(arguments))
    code.get_function(entry.overloads[arguments].fndesc.llvm_func_name).name = symbol
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=target.CPU, features=target.FEATURES, opt=3, reloc="pic", codemodel="small"
    )
    return machine.emit_object(code)


def _unpacker(kinds: list[Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        constant = numba.int64
        offsets = iter(range(1 << 16))

        def next_word() -> Any:
            return builder.load(builder.gep(arguments[0], [context.get_constant(constant, next(offsets))]))

        values = []
        for kind in kinds:
            if not isinstance(kind, numba.types.Array):
                values.append(builder.bitcast(next_word(), context.get_value_type(kind)))
                continue
            array = context.make_array(kind)(context, builder)
            data = builder.inttoptr(next_word(), array.data.type)
            shape = [next_word() for _ in range(kind.ndim)]
            item_size = context.get_constant(constant, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
            strides = [item_size]
            for length in shape[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
            values.append(array._getvalue())
        return context.make_tuple(builder, signature.return_type, values)

    @intrinsic
    def unpack(_: Any, block: Any) -> Any:
        return numba.types.Tuple(kinds)(block), generate

    return unpack
