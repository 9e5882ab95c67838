"""Call Numba routines from a cache of machine code. docs/routines.md tells how to write one.

Importing Numba and opening its own cache takes most of a second, which a job array would pay in every task.
A cached routine needs llvmlite alone, and not before its first call.
"""

import logging
import threading
from collections.abc import Callable

from dellk.errors import DellkError
from dellk.native.arguments import Argument, Signature, pack

_Call = Callable[[tuple[Argument, ...], bytes], int]  # takes the arguments both as they are and packed
_loading = threading.Lock()
_log = logging.getLogger(__name__)


class Routine:
    """The function `name` of `module`, which is imported only when it has to be compiled.

    It takes C-contiguous arrays, ints, floats and NamedTuples of these, allocates nothing, returns an int, and runs
    without the GIL.
    """

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self._calls: dict[Signature, _Call] = {}

    def __call__(self, *arguments: Argument) -> int:
        signature, block = pack(arguments)
        call = self._calls.get(signature)
        if call is None:
            with _loading:
                call = self._calls[signature] = self._calls.get(signature) or self._prepare(signature)
        return call(arguments, block)

    def _prepare(self, signature: Signature) -> _Call:
        try:
            code = self._load(signature)
        except DellkError:
            raise
        except Exception as error:  # a change in Numba or llvmlite may show as any exception
            from dellk.native.compiler import compile_in_numba

            _log.warning("routine %s cannot be cached, so Numba compiles it in every process: %r", self.name, error)
            function = compile_in_numba(self.module, self.name)
            return lambda arguments, _: function(*arguments)
        return lambda _, block: code(block)

    def _load(self, signature: Signature) -> Callable[[bytes], int]:
        from dellk.native import cache, machine

        path = cache.path_for(self.module, self.name, signature, machine.processor())
        code = cache.read(path)
        if code is None:
            from dellk.native.compiler import compile_to_object

            code = compile_to_object(self.module, self.name, signature)
            cache.write(path, code)
        return machine.LoadedCode(code)
