"""Call Numba routines from a cache of machine code. docs/routines.md tells how to write one.

Importing Numba and opening its own cache takes most of a second, which a job array would pay in every task.
A cached routine needs llvmlite alone, and not before its first call.
"""

import threading
from collections.abc import Callable

from dellk.native.arguments import Argument, Signature, pack

_loading = threading.Lock()


class Routine:
    """The function `name` of `module`, which is imported only when it has to be compiled.

    It takes C-contiguous arrays, ints, floats and NamedTuples of these, allocates nothing, returns an int, and runs
    without the GIL.
    """

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self._loaded: dict[Signature, Callable[[bytes], int]] = {}

    def __call__(self, *arguments: Argument) -> int:
        signature, block = pack(arguments)
        if signature not in self._loaded:
            with _loading:
                self._loaded[signature] = self._loaded.get(signature) or self._load(signature)
        return self._loaded[signature](block)

    def _load(self, signature: Signature) -> Callable[[bytes], int]:
        from dellk.native import cache, machine

        path = cache.path_for(self.module, self.name, signature, machine.processor())
        code = cache.read(path)
        if code is None:
            from dellk.native.compiler import compile_to_object

            code = compile_to_object(self.module, self.name, signature)
            cache.write(path, code)
        return machine.LoadedCode(code)
