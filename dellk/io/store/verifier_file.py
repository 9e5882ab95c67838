"""Store and load exported models and enrolled speakers."""

import os
from dataclasses import asdict

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd
from dellk.gmm.model import Ubm
from dellk.io.store.container import Container, is_container, open_container, prefixed, write_container
from dellk.scoring.calibration import Fusion
from dellk.settings.backend import SvmSettings
from dellk.settings.extractors import KernelSettings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.system.verifier import Speaker, Subsystem, Verifier


def save_verifier(path: str, verifier: Verifier) -> None:
    described = []
    arrays: dict[str, np.ndarray] = {}
    for index, one in enumerate(verifier.subsystems):
        stages = {"mfcc": one.front_end.mfcc.settings, "vad": one.front_end.vad, "finish": one.front_end.finish}
        stages |= {"kernel": one.kernel, "svm": one.svm}
        described.append({name: asdict(settings) for name, settings in stages.items()})
        assert one.background is not None
        own = {"nap": one.nap, "background": one.background, "cohort_models": one.cohort_models}
        arrays |= prefixed(f"{index}/", one.ubm.arrays() | own)
    header = {
        "id": verifier.id,
        "subsystems": described,
        "fusion": asdict(verifier.fusion),
        "calibrated": verifier.calibrated,
    }
    write_container(path, Container("model", header, arrays))


def load_verifier(path: str | os.PathLike[str], verify_only: bool = False) -> Verifier:
    """`verify_only` leaves out the backgrounds, which are most of the file."""
    with open_container(os.fspath(path), "model", leave_out="/background" if verify_only else None) as container:
        subsystems, header = [], container.header
        for index, one in enumerate(header["subsystems"]):
            arrays = container.part(f"{index}/")
            subsystems.append(
                Subsystem(
                    FrontEnd(MfccSettings(**one["mfcc"]), VadSettings(**one["vad"]), FinishSettings(**one["finish"])),
                    Ubm.from_arrays(arrays),
                    KernelSettings(**one["kernel"]),
                    arrays["nap"],
                    arrays.get("background"),
                    arrays["cohort_models"],
                    SvmSettings(**one["svm"]),
                )
            )
        return Verifier(header["id"], subsystems, Fusion(**header["fusion"]), header["calibrated"])


def save_speaker(path: str | os.PathLike[str], speaker: Speaker) -> None:
    if os.path.isfile(path) and os.path.getsize(path):  # the last recording, say, if the output's name was forgotten
        with open(path, "rb") as file:
            if not is_container(file):
                raise DellkError(f"{path} exists and is not a speaker file; end with the name of the file to write")
    arrays = {str(index): model for index, model in enumerate(speaker.models)}
    write_container(os.fspath(path), Container("speaker", {"model_id": speaker.verifier_id}, arrays))


def load_speaker(path: str | os.PathLike[str]) -> Speaker:
    with open_container(os.fspath(path), "speaker") as container:
        return Speaker(container.header["model_id"], [container.arrays[str(i)] for i in range(len(container.arrays))])
