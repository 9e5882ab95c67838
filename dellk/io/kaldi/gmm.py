"""Kaldi's DiagGMM, binary and text. It stores mean / variance and 1 / variance, and has no tied form."""

from typing import IO

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.model import Gmm
from dellk.io.kaldi.objects import BINARY, binary_object, read_binary_object, read_text_object, read_token, text_object

_OPENINGS, _CLOSINGS = (b"<DiagGMM>", b"<DiagGMMBegin>"), (b"</DiagGMM>", b"<DiagGMMEnd>")
_PARTS = (b"<GCONSTS>", b"<WEIGHTS>", b"<MEANS_INVVARS>", b"<INV_VARS>")


def read_kaldi_gmm(file: IO[bytes]) -> Gmm:
    binary = file.read(2) == BINARY
    file.seek(2 * binary)

    def next_token() -> bytes:
        while (first := file.read(1)).isspace():
            pass
        return (first + read_token(file)).removeprefix(b"\xef\xbb\xbf")

    if next_token() not in _OPENINGS:
        raise DellkError("this is neither a dellk UBM nor a Kaldi DiagGMM; check the order of the arguments")
    parts = {}
    while (token := next_token()) in _PARTS:
        parts[token] = read_binary_object(file) if binary else read_text_object(file)
    weights, scaled_means, precisions = (parts.get(token) for token in _PARTS[1:])
    if not (
        token in _CLOSINGS
        and isinstance(weights, np.ndarray)
        and isinstance(scaled_means, np.ndarray)
        and isinstance(precisions, np.ndarray)
        and scaled_means.shape == precisions.shape
        and precisions.ndim == 2
        and precisions.size
    ):
        raise DellkError("the DiagGMM is truncated or damaged; copy it again")
    with np.errstate(all="ignore"):
        variances = 1 / precisions.astype(np.float64)
        means = scaled_means * variances
    return Gmm(weights.astype(np.float64), means, variances[0] if (precisions == precisions[0]).all() else variances)


def kaldi_gmm_bytes(gmm: Gmm, text: bool) -> bytes:
    precisions = 1 / np.broadcast_to(gmm.variances, gmm.means.shape)
    spread = (np.log(2 * np.pi / precisions) + gmm.means**2 * precisions).sum(axis=1)
    arrays = (np.log(np.maximum(gmm.weights, 1e-300)) - spread / 2, gmm.weights, gmm.means * precisions, precisions)
    body = b"".join(
        token + b" " + (text_object(array) if text else b"".join(binary_object(array)))
        for token, array in zip(_PARTS, (array.astype(np.float32) for array in arrays), strict=True)
    )
    if text:
        return _OPENINGS[0] + b" \n" + body + _CLOSINGS[0] + b" \n"
    return BINARY + _OPENINGS[0] + b" " + body + _CLOSINGS[0] + b" "
