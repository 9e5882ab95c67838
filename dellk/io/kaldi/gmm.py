"""Kaldi's DiagGMM, binary and text. It stores mean / variance and 1 / variance, and has no tied form."""

from typing import IO

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.model import Gmm
from dellk.io.kaldi.objects import model_bytes, read_token, start_model

_OPENINGS, _CLOSINGS = (b"<DiagGMM>", b"<DiagGMMBegin>"), (b"</DiagGMM>", b"<DiagGMMEnd>")
_PARTS = (b"<GCONSTS>", b"<WEIGHTS>", b"<MEANS_INVVARS>", b"<INV_VARS>")


def read_kaldi_gmm(file: IO[bytes]) -> Gmm:
    _, read = start_model(file)
    if read_token(file) not in _OPENINGS:
        raise DellkError("this is neither a dellk UBM nor a Kaldi DiagGMM; check the order of the arguments")
    parts = {}
    while (token := read_token(file)) in _PARTS:
        parts[token] = np.asarray(read(file))
    weights, scaled_means, precisions = (parts.get(token, np.zeros(0)) for token in _PARTS[1:])
    fits = scaled_means.shape == precisions.shape and precisions.ndim == 2
    if not (token in _CLOSINGS and fits and precisions.size and weights.size):
        raise DellkError("the DiagGMM is truncated or damaged; copy it again")
    with np.errstate(all="ignore"):
        variances = 1 / precisions.astype(np.float64)
        means = scaled_means * variances
    is_tied = (precisions == precisions[0]).all()
    return Gmm(weights.astype(np.float64), means, variances[0] if is_tied else variances)


def kaldi_gmm_bytes(gmm: Gmm, text: bool) -> bytes:
    precisions = 1 / np.broadcast_to(gmm.variances, gmm.means.shape)
    spread = (np.log(2 * np.pi / precisions) + gmm.means**2 * precisions).sum(axis=1)
    constants = np.log(np.maximum(gmm.weights, 1e-300)) - spread / 2
    parts: list[bytes | np.ndarray] = []
    for token, array in zip(_PARTS, (constants, gmm.weights, gmm.means * precisions, precisions), strict=True):
        parts += [token + b" ", array.astype(np.float32)]
    line_end = b"\n" if text else b""
    return model_bytes(text, b"<DiagGMM> ", line_end, *parts, b"</DiagGMM> ", line_end)
