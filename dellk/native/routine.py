"""Call Numba routines from a cache of machine code.

Importing Numba and opening its own cache takes most of a second, which a job array would pay in every task.
A cached routine needs llvmlite alone. Routines take C-contiguous arrays, ints and floats, allocate nothing, return
an int, and run without the GIL.
"""

import contextlib
import ctypes
import hashlib
import os
import struct
import tempfile
import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from dellk.native import target

Argument = np.ndarray | int | float
Signature = tuple[tuple[str, int], ...]  # the dtype and the number of axes of each argument
SYMBOL = "dellk_routine"

# Numba's calling convention: status = function(&result, &exception, arguments).
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_DIGEST_BYTES = 32
_loading = threading.Lock()


class Routine:
    """The function `name` of `module`, which is imported only when it has to be compiled."""

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self._entries: dict[Signature, Callable[..., int]] = {}
        self._libraries: list[object] = []  # machine code is freed with these

    def __call__(self, *arguments: Argument) -> int:
        signature, block = _pack(arguments)
        if signature not in self._entries:
            with _loading:
                if signature not in self._entries:
                    self._entries[signature] = self._link(self._machine_code(signature))
        result, exception = ctypes.c_int64(), ctypes.c_void_p()
        if self._entries[signature](ctypes.byref(result), ctypes.byref(exception), block) > 0:
            raise RuntimeError(f"routine {self.name} raised an exception")
        return result.value

    def _machine_code(self, signature: Signature) -> bytes:
        path = _cache_folder() / f"{self.name}-{self._cache_key(signature)}.o"
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
                return stored[_DIGEST_BYTES:]
        from dellk.native.compiler import compile_routine

        code = compile_routine(self.module, self.name, signature, SYMBOL)
        with contextlib.suppress(OSError):  # an unwritable cache costs time, never the run
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(hashlib.sha256(code).digest() + code)
            os.replace(file.name, path)
        return code

    def _cache_key(self, signature: Signature) -> str:
        digest = hashlib.sha256(repr((signature, target.CPU, target.FEATURES, llvmlite.__version__)).encode())
        spec = find_spec(self.module)
        for source in [Path(str(spec and spec.origin)), *sorted(Path(__file__).parent.glob("*.py"))]:
            digest.update(source.read_bytes())
        return digest.hexdigest()[:24]

    def _link(self, code: bytes) -> Callable[..., int]:
        engine = llvm.create_lljit_compiler()
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(SYMBOL)
        library = builder.link(engine, self.name)
        self._libraries += [library, engine]
        return _ENTRY(library[SYMBOL])


def _cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DELLK_CACHE") or Path(home, "dellk"))


def _pack(arguments: tuple[Argument, ...]) -> tuple[Signature, bytes]:
    """One 8-byte word for a scalar; an address and then the shape for an array."""
    signature: list[tuple[str, int]] = []
    words = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if not argument.flags.c_contiguous:
                raise ValueError("routines take C-contiguous arrays")
            signature.append((argument.dtype.char, argument.ndim))
            words.append(struct.pack(f"{1 + argument.ndim}q", argument.ctypes.data, *argument.shape))
        else:
            code = "d" if isinstance(argument, float) else "q"
            signature.append((code, 0))
            words.append(struct.pack(code, argument))
    return tuple(signature), b"".join(words)
