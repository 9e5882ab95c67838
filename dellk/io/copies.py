"""Tell which files hold the same audio: by their names, their bytes or their sound."""

import os
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import xxhash

from dellk.corpus.grouping import grouped
from dellk.io.store.fingerprints import hash_file

_SAMPLE_BYTES = 4096
_PRINT_HERTZ = np.arange(200, 1400, 2)  # where codecs keep the waveform best
_SAME_SOUND = 0.5  # the prints of different speech reach about 0.2, and those of MP3, AAC or GSM copies 0.55 to 1
_ROWS = 256  # of prints that are compared with the others at once
_MAX_RATE = 768_000


def find_copies(paths: Iterable[str], matters: Callable[[list[str]], bool] = bool) -> list[list[str]]:
    """Groups of equal files, in the order given. Those that cannot be read, or are empty, equal no other.

    As little as possible is read, and a group of suspects is given up as soon as `matters` says no.
    """
    groups = [list(paths)]
    for describe in (os.path.getsize, _middle, hash_file):
        alike: dict[object, list[str]] = {}
        for path in chain(*groups):
            try:
                if mark := describe(path):
                    alike.setdefault(mark, []).append(path)
            except OSError, ValueError:
                continue  # whatever decodes it will say why
        groups = [group for group in alike.values() if len(group) > 1 and matters(group)]
    return groups


def _middle(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return xxhash.xxh3_128_digest(file.read(_SAMPLE_BYTES))


def sound_print(samples: np.ndarray, rate: int) -> np.ndarray:
    """A unit vector of the spectrum's fine ripple, which is all but random and outlives a delay, a filter or a codec.

    Adding up the seconds samples the spectrum of the whole at each hertz, whatever the rate.
    """
    second = min(rate, _MAX_RATE)
    folded = np.pad(samples, (0, -len(samples) % second)).reshape(-1, second).sum(axis=0)
    levels = np.abs(np.fft.fft(folded).take(_PRINT_HERTZ, mode="wrap")) + 1e-12
    ripple = np.diff(levels) / (levels[1:] + levels[:-1])
    return ripple / (np.linalg.norm(ripple) + 1e-12)


def find_conversions(prints: dict[str, np.ndarray]) -> list[list[str]]:
    """Groups of the files whose `sound_print` is alike, in the order given."""
    matrix = np.array(list(prints.values()))
    first = np.arange(len(matrix))  # of each file's group
    for start in range(0, len(matrix), _ROWS):
        are_alike = matrix[start : start + _ROWS] @ matrix[: start + _ROWS].T > _SAME_SOUND
        for row in np.flatnonzero(are_alike.any(axis=1)):
            first[start + row] = first[are_alike[row].argmax()]
    return [group for group in grouped(zip(first.tolist(), prints, strict=True)).values() if len(group) > 1]
