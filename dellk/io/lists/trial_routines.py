"""The compiled loops that read and write long trial lists. Text is uint8, and a field is text[start:end]."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import ndarray

from dellk.native.compiler import compiled, inlined

_POWERS = np.array([float(10**power) for power in range(23)])  # those that float64 holds exactly
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_ZERO, _PLUS, _MINUS, _POINT, _SPACE, _NEWLINE = b"0+-. \n"


@intrinsic
def _load_word(_: Any, text: Any, at: Any) -> Any:
    """Eight bytes from any position. Ids are too short for LLVM's own vector loops to pay."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, offset = values
        data = context.make_array(signature.args[0])(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [offset]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.int64), generate


@compiled
def encode(
    text: ndarray,
    starts: ndarray,
    ends: ndarray,
    names: ndarray,
    name_starts: ndarray,
    count: int,
    slots: ndarray,
    codes: ndarray,
) -> int:
    """Give each field the number of its name, adding new names to the `count` known ones. Returns their new count.

    Name i starts at `name_starts[i]` in `names`, and ends in a newline. `slots` is a hash table of their numbers, with
    -1 for none, whose size is a power of two. The caller leaves room for every field to be new.
    """
    mask = np.uint64(len(slots) - 1)
    for row in range(len(codes)):  # a loop of its own, so that the cache misses of the next one overlap
        field = text[starts[row] : ends[row]]
        digest = np.uint64(0)
        for at in range(0, len(field), 8):
            digest = (digest ^ digest >> np.uint64(29)) * _MIXER + _word(field, at)
        digest = (digest ^ digest >> np.uint64(29)) * _MIXER
        codes[row] = digest >> np.uint64(32) & mask
    for row in range(len(codes)):
        field = text[starts[row] : ends[row]]
        slot = np.uint64(codes[row])
        while slots[slot] >= 0:
            known = slots[slot]
            if _equal(field, names[name_starts[known] : name_starts[known + 1] - 1]):
                break
            slot = slot + np.uint64(1) & mask
        if slots[slot] < 0:
            slots[slot] = count
            name_starts[count + 1] = _put(field, _NEWLINE, names, name_starts[count])
            count += 1
        codes[row] = slots[slot]
    return count


@inlined
def _equal(left: ndarray, right: ndarray) -> bool:
    if len(left) != len(right):
        return False
    differences = np.uint64(0)
    for at in range(0, len(left), 8):
        differences |= _word(left, at) ^ _word(right, at)
    return differences == 0


@inlined
def _word(field: ndarray, at: int) -> Any:
    """The last word overlaps the one before, so that no byte beyond the field is read."""
    if len(field) >= 8:
        return _load_word(field, min(at, len(field) - 8))
    word = np.uint64(0)
    for byte in field:
        word = word << np.uint64(8) | np.uint64(byte)
    return word


@inlined
def _put(field: ndarray, ending: int, out: ndarray, at: int) -> int:
    room = out[at:]
    for place in range(len(field)):
        room[place] = field[place]
    out[at + len(field)] = ending
    return at + len(field) + 1


@compiled
def parse_numbers(text: ndarray, starts: ndarray, ends: ndarray, numbers: ndarray) -> int:
    """Returns 0 unless all are like -1.25, with up to 15 significant digits. One division rounds those exactly."""
    for row in range(len(numbers)):
        start, end = starts[row], ends[row]
        negative = text[start] == _MINUS
        start += negative or text[start] == _PLUS
        whole, point = 0, end
        for at in range(start, end):
            if text[at] == _POINT and point == end:
                point = at
            elif _ZERO <= text[at] <= _ZERO + 9 and whole < 10**14:
                whole = 10 * whole + text[at] - _ZERO
            else:
                return 0
        decimals = max(end - point - 1, 0)
        if end - start == (point < end) or decimals >= len(_POWERS):
            return 0
        numbers[row] = (-1.0 if negative else 1.0) * whole / _POWERS[decimals]
    return 1


@compiled
def format_trials(
    names: ndarray, name_starts: ndarray, models: ndarray, tests: ndarray, scores: ndarray, out: ndarray
) -> int:
    """Lines of MODEL TEST SCORE, for names stored as `encode` has them. Returns the number of bytes.

    A float32 score must be 0 or of a size from 1e-12 to 1e6, and takes at most 25 bytes with its newline.
    """
    at = 0
    for row in range(len(scores)):
        model, test = models[row], tests[row]
        at = _put(names[name_starts[model] : name_starts[model + 1] - 1], _SPACE, out, at)
        at = _put(names[name_starts[test] : name_starts[test + 1] - 1], _SPACE, out, at)
        out[at] = _MINUS
        at = _put_number(abs(scores[row]), out, at + (scores[row] < 0))
    return at


@inlined
def _put_number(value: float, out: ndarray, at: int) -> int:
    """With the fewest digits that read back as the same float32."""
    decimals = 1
    while value and value * _POWERS[decimals] < 1e5:  # fewer than six digits would only show as trailing zeros
        decimals += 1
    while np.float32(np.rint(value * _POWERS[decimals]) / _POWERS[decimals]) != value:
        decimals += 1
    digits = np.uint64(np.rint(value * _POWERS[decimals]))
    while decimals > 1 and digits % np.uint64(10) == 0:
        digits //= np.uint64(10)
        decimals -= 1
    point = at + 1
    while value >= _POWERS[point - at]:
        point += 1
    for place in range(point + decimals, at - 1, -1):
        if place != point:
            out[place] = _ZERO + digits % np.uint64(10)
            digits //= np.uint64(10)
    out[point] = _POINT
    out[point + decimals + 1] = _NEWLINE
    return point + decimals + 2
