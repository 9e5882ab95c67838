"""Gaussian selection: for each hash cell, the UBM Gaussians that take most of its frames' posterior mass."""

from functools import partial
from itertools import chain

import numpy as np

from dellk.gmm.model import Gmm, Shortlists, Ubm
from dellk.gmm.posteriors import FAST_BEAM, best_gaussians, posterior_sums, sort_by_cell
from dellk.parallel import ordered_map

_CELLS_PER_TASK = 16
_BLOCK_FRAMES = 65536


class HashedFrames:
    """Training frames (T, D) and, once there is a hash model, the cell (T,) of each."""

    hash_model: Ubm | None = None
    cells: np.ndarray | None = None

    def __init__(self, frames: np.ndarray, threads: int) -> None:
        self.frames, self.threads = frames, threads

    def hash_with(self, hash_model: Ubm) -> None:
        blocks = np.array_split(self.frames, len(self.frames) // _BLOCK_FRAMES + 1)
        parts = ordered_map(partial(best_gaussians, hash_model), blocks, self.threads)
        self.hash_model, self.cells = hash_model, np.concatenate(list(parts))

    def with_shortlists(self, gmm: Gmm, frames_per_cell: int, length: int, mass: float = 1.0) -> Ubm:
        """The mixture with new lists, or without any while there is no hash model.

        A list has `length` Gaussians, cut short where they hold `mass` of the first frames of its cell.
        """
        hash_model, cells = self.hash_model, self.cells
        if hash_model is None or cells is None:
            return Ubm(gmm)
        members = np.split(sort_by_cell(cells), np.cumsum(np.bincount(cells, minlength=hash_model.size))[:-1])
        # For means m (M, D) and a cell's centre c, |m - c|**2 / 2 is |m|**2 / 2 - m . c plus a constant.
        means = ((gmm.means - gmm.centre) * gmm.scale).astype(np.float32)
        centres = ((hash_model.gmm.means - gmm.centre) * gmm.scale).astype(np.float32)
        half_norms = (means**2).sum(axis=1) / 2

        def lists_from(first_cell: int) -> list[np.ndarray]:
            chosen = [indices[:frames_per_cell] for indices in members[first_cell : first_cell + _CELLS_PER_TASK]]
            frames = self.frames[np.concatenate(chosen)]
            sums, _ = posterior_sums(Ubm(gmm), frames, 0, FAST_BEAM, [len(indices) for indices in chosen])
            lists = []
            for cell, masses in enumerate(sums[:, :, 0], first_cell):  # masses (M,)
                # Among Gaussians that got no mass, the nearest come first.
                distances = half_norms - means @ centres[cell]
                ranked = np.argsort(np.where(masses > 0, -masses, distances - distances.min()))[:length]
                if mass < 1:
                    enough = np.searchsorted(np.cumsum(masses[ranked]), mass * masses.sum()) + 1
                    # A cell with few frames has shown only some of the Gaussians that it needs.
                    ranked = ranked[: max(enough, gmm.size // 16 if len(members[cell]) < frames_per_cell else 1)]
                lists.append(np.sort(ranked))
            return lists

        tasks = range(0, hash_model.size, _CELLS_PER_TASK)
        lists = list(chain.from_iterable(ordered_map(lists_from, tasks, self.threads)))
        return Ubm(gmm, Shortlists.from_lists(hash_model, lists))
