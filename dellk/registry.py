"""Every kind of stage. A class is imported only when a file names its kind."""

import pkgutil

from dellk.errors import DellkError
from dellk.stage import Stage, State

STAGES = {
    "mfcc": "dellk.frontend.features:FrontEnd",
    "duration": "dellk.frontend.duration:SpeechDuration",
    "network": "dellk.extractors.network:Network",
    "supervector": "dellk.extractors.supervectors:Supervectors",
    "codebooks": "dellk.extractors.codebooks:Codebooks",
    "ivector": "dellk.extractors.ivectors:IvectorExtractor",
    "pooled": "dellk.extractors.pooling:Pooling",
    "nap": "dellk.backend.nap:Nap",
    "projection": "dellk.backend.projection:Projection",
    "length": "dellk.backend.projection:Length",
    "svm": "dellk.backend.svm_scorer:Svm",
    "cosine": "dellk.backend.cosine:Cosine",
    "plda": "dellk.backend.plda:Plda",
    "gmm-ubm": "dellk.backend.gmm_ubm:GmmUbm",
    "normaliser": "dellk.scoring.normalise:Normaliser",
}
UNTRAINED = ("cosine", "duration", "length", "pooled")  # a command takes these words in place of a file


def build_stage(kind: str, state: State) -> Stage:
    if kind not in STAGES:
        raise DellkError(f"this dellk has no stage of the kind {kind!r}; upgrade dellk to read it")
    return pkgutil.resolve_name(STAGES[kind]).from_state(state)
