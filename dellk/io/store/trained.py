"""Store and load UBMs, vocabularies and calibrations."""

import os
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from dellk.errors import naming
from dellk.extractors.ngrams import Vocabulary
from dellk.gmm.model import Ubm
from dellk.io.kaldi.gmm import read_kaldi_gmm
from dellk.io.store.container import Container, is_container, open_container, parsing, write_container
from dellk.io.store.kinds import file_kind
from dellk.io.store.lineage import Lineage, completed, stored_fusion
from dellk.io.streams import seekable_input
from dellk.scoring.calibration import Fusion
from dellk.settings.extractors import VocabularySettings


def save_ubm(path: str, ubm: Ubm, lineage: Lineage | None = None, **header: Any) -> None:
    write_container(str(path), Container("ubm", {"lineage": lineage or {}} | header, ubm.arrays()))


def load_quantizer(path: str, *kinds: str) -> tuple[Ubm | Vocabulary, Lineage]:
    """A dellk UBM, a Kaldi DiagGMM or a vocabulary, with a lineage that includes itself."""
    with seekable_input(path, by_content=True) as file:
        if not is_container(file) and "ubm" in kinds:
            with naming(path):
                gmm = read_kaldi_gmm(file)
            return Ubm(gmm), {"UBM": gmm.fingerprint}
        with parsing(file, path, *kinds) as container:
            if container.kind == "ubm":
                ubm = Ubm.from_arrays(container.arrays)
                return ubm, completed(container.header["lineage"]) | {"UBM": ubm.gmm.fingerprint}
            settings = container.header["settings"]
            text = container.arrays["events"].tobytes().decode()
            events = text.split("\n") if text else []
            vocabulary = Vocabulary(container.arrays["prior"], events, settings and VocabularySettings(**settings))
            return vocabulary, {"UBM": f"the vocabulary {vocabulary.fingerprint}"}


def holds_ubm(path: str) -> bool:
    return os.path.isfile(path) and file_kind(path) == "ubm"


def load_ubm_with_lineage(path: str) -> tuple[Ubm, Lineage]:
    return cast("tuple[Ubm, Lineage]", load_quantizer(path, "ubm"))


def load_ubm(path: str) -> Ubm:
    """dellk's own, or a Kaldi DiagGMM."""
    return load_ubm_with_lineage(str(path))[0]


def save_vocabulary(path: str, vocabulary: Vocabulary) -> None:
    header = {"settings": vocabulary.settings and asdict(vocabulary.settings)}
    events = np.frombuffer("\n".join(vocabulary.events).encode(), np.uint8)
    write_container(path, Container("vocabulary", header, {"prior": vocabulary.prior, "events": events}))


def save_calibration(path: str, fusion: Fusion, lineages: list[Lineage]) -> None:
    write_container(path, Container("calibration", asdict(fusion) | {"lineages": lineages}, {}))


def load_calibration(path: str) -> tuple[Fusion, list[Lineage]]:
    with open_container(path, "calibration") as container:
        return stored_fusion(container.header), container.header["lineages"]
