"""Diagonal Gaussian mixtures, and the UBM that adds Gaussian selection to one."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.posterior_arguments import Screen
from dellk.gmm.screen import NO_SCREEN, screen_for
from dellk.native.target import LANES, aligned_zeros, round_up

_GMM_PARTS = ("weights", "means", "variances")


@dataclass(frozen=True, eq=False)
class Gmm:
    """weights (M,), means (M, D), and variances (M, D) or, when tied, (D,)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __post_init__(self) -> None:
        shaped = self.means.ndim == 2 and self.means.size and self.weights.shape == self.means.shape[:1]
        if not shaped or self.variances.shape not in (self.means.shape, (self.dim,)):
            raise DellkError("the shapes of the mixture's weights, means and variances do not agree")
        finite = all(np.isfinite(part).all() for part in (self.weights, self.means, self.variances))
        if not finite or self.variances.min() <= 0 or self.weights.min() < 0 or abs(self.weights.sum() - 1) > 0.01:
            raise DellkError("the mixture needs finite values, positive variances and weights that sum to 1")

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def tied(self) -> bool:
        return self.variances.ndim == 1

    @cached_property
    def centre(self) -> np.ndarray:
        """(D,) the mixture's mean."""
        return (self.weights @ self.means).astype(np.float32)

    @cached_property
    def scale(self) -> np.ndarray:
        """(D,) one over the standard deviation of a Gaussian of average variance.

        Frames are scored as (x - centre) * scale, which keeps float32 accurate on features of any range.
        """
        return ((self.weights[:, None] * self.variances).sum(axis=0) ** -0.5).astype(np.float32)

    @cached_property
    def linear_form(self) -> np.ndarray:
        """(M, 1 + 2D) rows whose product with a standardised [1, x, x*x] is log(weight * density).

        With mean m and precision p, -p (x - m)**2 / 2 expands to -p m*m / 2 + (p m) x - (p / 2) x*x. The normaliser
        uses the unscaled variances, so the density is that of the original frame. A tied mixture is (M, 1 + D): its
        x*x term is the same for every Gaussian, and so changes no posterior.
        """
        scale = self.scale.astype(np.float64)
        means = (self.means - self.centre) * scale
        precisions = 1 / (self.variances * scale**2)
        spread = np.log(2 * np.pi * self.variances).sum(axis=-1) + (means**2 * precisions).sum(axis=1)
        constants = np.log(np.maximum(self.weights, 1e-300)) - spread / 2
        columns = [constants[:, None], means * precisions] + ([] if self.tied else [-precisions / 2])
        return np.hstack(columns).astype(np.float32)

    @cached_property
    def padded_form(self) -> np.ndarray:
        """The linear form with each row a whole number of vectors."""
        size, width = self.linear_form.shape
        padded = aligned_zeros(size, round_up(width, LANES))
        padded[:, :width] = self.linear_form
        return padded

    @cached_property
    def screen(self) -> Screen:
        """Bytes are too coarse for the x*x terms of a mixture that is not tied."""
        return screen_for(self.weights, self.linear_form) if self.tied else NO_SCREEN

    @cached_property
    def fingerprint(self) -> str:
        values = np.concatenate([self.weights, self.means, self.variances], axis=None, dtype="<f4")
        return hashlib.sha256(values.data).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Shortlists:
    """A hash model, and for its Gaussian h the UBM Gaussians `gaussians[starts[h]:starts[h + 1]]`.

    A large hash model has shortlists of its own, and a frame's cell is then the best on its coarse cell's list.
    """

    hash_model: Ubm
    starts: np.ndarray
    gaussians: np.ndarray

    @classmethod
    def from_lists(cls, hash_model: Ubm, lists: list[np.ndarray]) -> Shortlists:
        return cls(hash_model, np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.int32))


@dataclass(frozen=True, eq=False)
class Ubm:
    gmm: Gmm
    shortlists: Shortlists | None = None

    def __post_init__(self) -> None:
        # The compiled routine checks no bounds.
        if (lists := self.shortlists) is None:
            return
        lengths = np.diff(lists.starts)
        if not (
            lists.hash_model.gmm.dim == self.gmm.dim
            and lengths.shape == (lists.hash_model.size,)
            and (lists.starts[0], lists.starts[-1]) == (0, len(lists.gaussians))
            and 0 < lengths.min() <= lengths.max() <= self.size
            and 0 <= lists.gaussians.min() <= lists.gaussians.max() < self.size
        ):
            raise DellkError("the shortlists do not fit the mixture")

    @property
    def size(self) -> int:
        return self.gmm.size

    def arrays(self) -> dict[str, np.ndarray]:
        """The form in which it is stored, alone or within a stage."""
        arrays = {name: getattr(self.gmm, name) for name in _GMM_PARTS}
        if lists := self.shortlists:
            arrays |= {f"hash_{name}": array for name, array in lists.hash_model.arrays().items()}
            arrays |= {"shortlist_starts": lists.starts, "shortlist_gaussians": lists.gaussians}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Ubm:
        gmm = Gmm(*(np.ascontiguousarray(arrays[name], np.float64) for name in _GMM_PARTS))
        if "hash_weights" not in arrays:
            return cls(gmm)
        starts, gaussians = arrays["shortlist_starts"].astype(np.int64), arrays["shortlist_gaussians"].astype(np.int32)
        hashed = {name.removeprefix("hash_"): array for name, array in arrays.items() if name.startswith("hash_")}
        return cls(gmm, Shortlists(cls.from_arrays(hashed), starts.ravel(), gaussians.ravel()))
