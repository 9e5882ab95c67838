"""Write and load machine code with llvmlite's MCJIT, set up as Numba sets it up."""

import ctypes
import functools
from typing import Any

import llvmlite.binding as llvm

from dellk.native.target import CHOSEN_CPU

SYMBOL = "dellk_routine"

# Numba's calling convention: status = function(&result, &exception, arguments).
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def processor() -> tuple[str, str, str]:
    """The triple, the processor's name and its features."""
    triple = llvm.get_process_triple()
    if CHOSEN_CPU:
        return triple, CHOSEN_CPU, ""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    # A name alone implies every feature of that model, and a virtual machine may have some switched off.
    return triple, llvm.get_host_cpu_name() if features else "generic", features


def target_machine() -> Any:
    triple, cpu, features = processor()
    target = llvm.Target.from_triple(triple)
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(cpu, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


@functools.cache
def word_lanes() -> int:
    """How many int16 an x86 register holds. A processor's name does not tell, but the code that LLVM writes does."""
    add = "define <32 x i16> @add(<32 x i16> %a, <32 x i16> %b) { %c = add <32 x i16> %a, %b ret <32 x i16> %c }"
    lines = [line for line in target_machine().emit_assembly(llvm.parse_assembly(add)).splitlines() if "paddw" in line]
    return 32 // len(lines) if lines else 0


class LoadedCode:
    """An object file's `SYMBOL`, ready to call on a block of arguments. The code is freed with this object."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address = self._engine.get_function_address(SYMBOL)
        if not address:
            raise RuntimeError(f"the machine code has no {SYMBOL}")
        self._entry = _ENTRY(address)

    def __call__(self, block: bytes) -> int:
        result, exception = ctypes.c_int64(), ctypes.c_void_p()
        if self._entry(ctypes.byref(result), ctypes.byref(exception), block) > 0:
            raise RuntimeError("a routine raised an exception")
        return result.value
