"""Grow a UBM by splitting. The mixture at one size becomes the hash model that speeds up all larger sizes."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError
from dellk.gmm import em
from dellk.gmm.model import Gmm, Shortlists, Ubm
from dellk.gmm.posteriors import best_gaussians, check_frames, sort_by_cell
from dellk.gmm.shortlists import build_shortlists
from dellk.parallel import ordered_map
from dellk.settings.gmm import UbmSettings

_LEAST_FRAMES = 20_000  # for a step at a small size
_BLOCK_FRAMES = (4096, 65536)
_TRAINING_LIST_MASS = 0.99
_TRAINING_FRAMES_PER_CELL, _FINAL_FRAMES_PER_CELL = 256, 1024


@dataclass(frozen=True)
class Progress:
    """The state after `steps_done` of `step_count` EM steps. Training can go on from it, to the same result."""

    ubm: Ubm
    steps_done: int
    step_count: int
    log_likelihood: float  # per frame, before the step's update


def train_ubm(
    frames: np.ndarray,
    settings: UbmSettings,
    *,
    threads: int = 1,
    shuffled: bool = False,
    on_step: Callable[[Progress], None] | None = None,
    resume_from: Progress | None = None,
) -> Ubm:
    """Train on (frames, D). Small sizes use only the first frames, so they are shuffled unless they already are."""
    frames = np.ascontiguousarray(frames, np.float32)
    if not shuffled:
        frames = np.random.default_rng(settings.seed).permutation(frames)
    em.require_frames(len(frames), settings.num_gauss)
    hash_size = settings.hash_size or _own_hash_size(settings.num_gauss)
    plan = [size for size in _sizes(settings.num_gauss, hash_size) for _ in range(settings.em_steps)]
    plan += plan[-settings.em_steps :] * (settings.covariance == "diag")  # variances need longer to settle
    ubm, steps_done = (resume_from.ubm, resume_from.steps_done) if resume_from else (_one_gaussian(frames, settings), 0)
    cells = _hash(ubm.shortlists.hash_model, frames, threads) if ubm.shortlists else None

    def lists(gmm: Gmm, hash_model: Gmm, per_cell: int, length: int, mass: float) -> Shortlists:
        assert cells is not None
        return build_shortlists(
            gmm, hash_model, frames, cells, frames_per_cell=per_cell, length=length, mass=mass, threads=threads
        )

    for step in range(steps_done, len(plan)):
        size, random = plan[step], np.random.default_rng([settings.seed, step])
        hash_model = ubm.shortlists.hash_model if ubm.shortlists else None
        if size > hash_size == ubm.gmm.size:
            hash_model, cells = ubm.gmm, _hash(ubm.gmm, frames, threads)
        if step % settings.em_steps == 0:
            gmm = em.split_heaviest(Ubm(ubm.gmm), np.arange(ubm.gmm.size, size), random).gmm
            rough = lists(gmm, hash_model, _TRAINING_FRAMES_PER_CELL, size, _TRAINING_LIST_MASS) if hash_model else None
            ubm = Ubm(gmm, rough)
        used = max(min(len(frames), settings.sample_size * size // settings.num_gauss), _LEAST_FRAMES)
        totals = _accumulate(ubm, frames[:used], None if cells is None else cells[:used], threads)
        ubm = em.update(ubm, totals, random)
        if on_step:
            on_step(Progress(ubm, step + 1, len(plan), totals.log_likelihood / totals.frame_count))
    if not (settings.hash_size and ubm.shortlists):
        return Ubm(ubm.gmm)
    length = settings.shortlist_size or -(-settings.num_gauss // 8)
    final = lists(ubm.gmm, ubm.shortlists.hash_model, _FINAL_FRAMES_PER_CELL, length, 1.0)
    return Ubm(ubm.gmm, final)


def _own_hash_size(num_gauss: int) -> int:
    """Selection pays during training even when no shortlists are to be stored, except in small mixtures."""
    return num_gauss if num_gauss < 512 else min(1 << (num_gauss // 16).bit_length() - 1, 512)


def _sizes(num_gauss: int, hash_size: int) -> list[int]:
    sizes = [1]
    while sizes[-1] < num_gauss:
        sizes.append(min(2 * sizes[-1], hash_size if sizes[-1] < hash_size else num_gauss))
    return sizes[1:] or sizes


def _one_gaussian(frames: np.ndarray, settings: UbmSettings) -> Ubm:
    head = frames[:_LEAST_FRAMES].astype(np.float64)
    if not np.isfinite(head).all() or not head.var(axis=0).any():
        raise DellkError("the features hold NaN, or never vary; extract them again")
    variances = np.maximum(head.var(axis=0), 1e-10)
    gmm = Gmm(np.ones(1), head.mean(axis=0)[None], variances if settings.covariance == "tied" else variances[None])
    check_frames(gmm, frames)
    return Ubm(gmm)


def _hash(hash_model: Gmm, frames: np.ndarray, threads: int) -> np.ndarray:
    blocks = np.array_split(frames, len(frames) // _BLOCK_FRAMES[1] + 1)
    return np.concatenate(list(ordered_map(functools.partial(best_gaussians, hash_model), blocks, threads)))


def _accumulate(ubm: Ubm, frames: np.ndarray, cells: np.ndarray | None, threads: int) -> em.Accumulator:
    """Blocks are cut and added in a fixed order, so the thread count cannot change the result."""
    order = np.arange(len(frames)) if cells is None else sort_by_cell(cells)
    size = int(np.clip(-(-len(frames) // 16), *_BLOCK_FRAMES))

    def one_block(start: int) -> em.Accumulator:
        chosen = order[start : start + size]
        return em.accumulate(ubm, np.take(frames, chosen, axis=0), None if cells is None else cells[chosen])

    return functools.reduce(operator.add, ordered_map(one_block, range(0, len(frames), size), threads))
