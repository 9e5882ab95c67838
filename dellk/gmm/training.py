"""Grow a UBM by splitting. The mixture at one size becomes the hash model that speeds up all larger sizes."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError
from dellk.gmm import em
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import SHORTLIST_BEAM, check_frames, sort_by_cell
from dellk.gmm.shortlists import HashedFrames
from dellk.parallel import ordered_map
from dellk.settings.gmm import USUAL_SAMPLE, UbmSettings

_MIN_FRAMES = 20_000  # for a step at a small size
_LAST_STEPS = 3  # they share the whole sample
_EARLIER_PARTS = 8  # before them, a step at full size takes one part in this many
_BLOCK_FRAMES = (4096, 65536)
_LARGEST_PLAIN_HASH, _COARSE_HASH = 1024, 64  # a larger hash is found in two levels
_FINE_PARTS = 16  # a coarse cell lists one in this many of the fine ones
_TRAINING_LIST_MASS = 0.99
_TRAINING_FRAMES_PER_CELL, _FINAL_FRAMES_PER_CELL = 256, 1024


@dataclass(frozen=True)
class Progress:
    """The state after `steps_done` of `step_count` EM steps. Training can go on from it, to the same result."""

    ubm: Ubm
    steps_done: int
    step_count: int = 0
    log_likelihood: float = -np.inf  # per frame, before the step's update


def train_ubm(
    frames: np.ndarray,
    settings: UbmSettings,
    *,
    threads: int = 1,
    shuffled: bool = False,
    on_step: Callable[[Progress], None] | None = None,
    resume_from: Progress | None = None,
) -> Ubm:
    """Train on (frames, D). Each step takes the next run of frames, so they are shuffled unless they already are."""
    frames = np.ascontiguousarray(frames, np.float32)
    if not shuffled:
        frames = np.random.default_rng(settings.seed).permutation(frames)
    em.require_frames(len(frames), settings.num_gauss)
    hash_sizes = _hash_sizes(settings)
    plan = _plan(settings, hash_sizes)
    start = resume_from or Progress(_one_gaussian(frames, settings), 0)
    ubm, sample = start.ubm, HashedFrames(frames, threads)
    counts = [_frames_wanted(size, len(plan) - step, settings) for step, size in enumerate(plan)]
    if ubm.shortlists:
        sample.hash_with(ubm.shortlists.hash_model)

    for step in range(start.steps_done, len(plan)):
        size = plan[step]
        random = np.random.default_rng([settings.seed, step])
        if ubm.size in hash_sizes and size > ubm.size:
            sample.hash_with(sample.with_shortlists(ubm.gmm, _FINAL_FRAMES_PER_CELL, ubm.size // _FINE_PARTS))
        if step % settings.em_steps == 0:  # a round begins
            gmm = em.split_heaviest(Ubm(ubm.gmm), np.arange(ubm.size, size), random).gmm
            ubm = sample.with_shortlists(gmm, _TRAINING_FRAMES_PER_CELL, size, _TRAINING_LIST_MASS)
        totals = _accumulate(sample, ubm, sum(counts[:step]), counts[step])
        ubm = em.update(ubm, totals, random)
        if on_step:
            on_step(Progress(ubm, step + 1, len(plan), totals.log_likelihood / totals.frame_count))

    if not settings.has_shortlists:
        return Ubm(ubm.gmm)
    length = settings.shortlist_size or math.ceil(settings.num_gauss / 8)
    return sample.with_shortlists(ubm.gmm, _FINAL_FRAMES_PER_CELL, length)


def _accumulate(sample: HashedFrames, ubm: Ubm, first: int, count: int) -> em.Accumulator:
    """The E step on `count` frames from `first` on, going round the sample.

    Blocks are cut and added in a fixed order, so the thread count cannot change the result. They are cut after
    sorting by cell, so that each block needs few of the lists.
    """
    frames, cells = sample.frames, sample.cells
    order = np.arange(len(frames)) if count >= len(frames) else np.arange(first, first + count) % len(frames)
    if cells is not None:
        order = order[sort_by_cell(cells[order])]
    block_size = np.clip(math.ceil(len(order) / 16), *_BLOCK_FRAMES)
    blocks = np.split(order, range(block_size, len(order), block_size))

    def accumulate_block(chosen: np.ndarray) -> em.Accumulator:
        block_cells = None if cells is None else cells[chosen]
        return em.accumulate(ubm, frames.take(chosen, axis=0), block_cells, SHORTLIST_BEAM)

    return functools.reduce(operator.add, ordered_map(accumulate_block, blocks, sample.threads))


def _plan(settings: UbmSettings, hash_sizes: list[int]) -> list[int]:
    """The mixture's size at each EM step. It doubles after each round of `em_steps`, and stops at each hash size."""
    sizes = [1]
    for stop in *hash_sizes, settings.num_gauss:
        while sizes[-1] < stop:
            sizes.append(min(2 * sizes[-1], stop))
    rounds = sizes[1:] or sizes
    if settings.covariance == "diag":  # variances need longer to settle
        rounds.append(settings.num_gauss)
    return [size for size in rounds for _ in range(settings.em_steps)]


def _frames_wanted(size: int, steps_left: int, settings: UbmSettings) -> int:
    """Every size gets as many frames for each Gaussian as the full size does.

    Steps on different frames average out one another's noise, so a part of the sample does as well as all of it.
    """
    part = max(settings.sample_size, USUAL_SAMPLE) // (_LAST_STEPS if steps_left <= _LAST_STEPS else _EARLIER_PARTS)
    at_full_size = max(min(part, settings.sample_size), settings.frames_per_gauss * settings.num_gauss)
    floor = int(np.clip(settings.sample_size // 16, _MIN_FRAMES // 10, _MIN_FRAMES))  # a small sample needs less
    return max(at_full_size * size // settings.num_gauss, floor)


def _hash_sizes(settings: UbmSettings) -> list[int]:
    """The sizes at which the mixture becomes the hash model, coarse before fine."""
    if settings.has_shortlists:
        return [_COARSE_HASH, settings.hash_size] if settings.hash_size > _LARGEST_PLAIN_HASH else [settings.hash_size]
    # Selection pays during training even when no shortlists are to be stored, except in small mixtures.
    return [] if settings.num_gauss < 512 else [min(1 << (settings.num_gauss // 16).bit_length() - 1, 512)]


def _one_gaussian(frames: np.ndarray, settings: UbmSettings) -> Ubm:
    head = frames[:_MIN_FRAMES].astype(np.float64)
    if not np.isfinite(head).all() or not head.var(axis=0).any():
        raise DellkError("the features hold NaN, or never vary; extract them again")
    variances = np.maximum(head.var(axis=0), 1e-10)
    gmm = Gmm(np.ones(1), head.mean(axis=0)[None], variances if settings.covariance == "tied" else variances[None])
    check_frames(gmm, frames)
    return Ubm(gmm)
