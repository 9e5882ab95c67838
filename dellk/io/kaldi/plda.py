"""Kaldi's back-end files, binary and text: a PLDA, a transform.mat and a mean.vec."""

from typing import IO

import numpy as np

from dellk.backend.nap import Nap
from dellk.backend.plda import Plda
from dellk.backend.projection import Projection
from dellk.errors import DellkError
from dellk.io.kaldi.objects import model_bytes, read_token, start_model
from dellk.stage import Stage, State

_PARTS = ("mean", "transform", "between")


def read_kaldi_stage(file: IO[bytes]) -> Plda | Projection:
    """A vector is a mean to subtract. A matrix is applied as transform-vec applies it."""
    head, read = start_model(file)
    with np.errstate(over="ignore"):  # a double too large for float32 becomes infinite, and is refused as such
        if head.startswith(b"<Plda>"):
            read_token(file)
            arrays = {name: np.asarray(read(file)) for name in _PARTS}
            if file.read(64).strip() != b"</Plda>":
                raise DellkError("the PLDA is truncated or damaged; copy it again")
            return Plda.from_state(State({}, arrays))
        if not head.startswith((b"FM ", b"DM ", b"CM", b"FV ", b"DV ", b"[")):
            raise DellkError(
                "this is neither a dellk file nor a Kaldi PLDA, matrix or vector; check the order of the arguments"
            )
        array = np.asarray(read(file))
        if file.read(64).strip():
            raise DellkError("more follows the matrix or vector; give a file that holds just one")
        return Projection.from_state(State({}, {"mean" if array.ndim == 1 else "matrix": array}))


def kaldi_stage_bytes(stage: Stage, text: bool) -> bytes:
    """Refuses what Kaldi's programs would not apply in the same way."""
    if isinstance(stage, Nap):
        return model_bytes(text, stage.directions)
    if isinstance(stage, Projection):
        return model_bytes(text, _kaldi_array(stage))
    assert isinstance(stage, Plda)
    if not stage.normalise_length:
        raise DellkError("Kaldi's PLDA file cannot record train-plda's --no-normalise-length; train without it")
    arrays = (getattr(stage, name).astype(np.float64) for name in _PARTS)
    return model_bytes(text, b"<Plda> ", *arrays, b"</Plda> ")


def _kaldi_array(projection: Projection) -> np.ndarray:
    mean, matrix = projection.mean, projection.matrix
    if projection.normalise_length:
        raise DellkError(
            "a Kaldi matrix cannot normalise length; use train-projection --no-normalise-length, "
            "and follow transform-vec with ivector-normalize-length"
        )
    if mean is None or matrix is None:
        return np.asarray(matrix if mean is None else mean)
    return np.column_stack([matrix, -(matrix @ mean.astype(np.float64))]).astype(np.float32)
