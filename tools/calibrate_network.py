"""Fit the calibration that dellk ships for a network, on the training speakers of the three corpora.

usage: calibrate_network.py NETWORK SHARED NAME

NETWORK was imported with --allow-upsample. SHARED holds libri8k, ocean16k, voice16k, rooms and noises. The result is
dellk/deploy/calibrations/NAME.json. Every second room and noise clip is left for benchmarks/decisions.py.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve

import dellk
from dellk.corpus.grouping import grouped_by
from dellk.deploy.calibration import Calibration, duration_measures
from dellk.deploy.calibration_trials import CalibrationTrials, embed_speakers, score_speakers
from dellk.deploy.networks import CALIBRATIONS
from dellk.deploy.speaker_audio import SpeakerAudio, by_speaker, chosen_clips, read_clips
from dellk.frontend.resample import resampled
from dellk.io.lists.data_dir import Utterance, optional_map, read_part
from dellk.runner.loop import Loop
from dellk.scoring.calibration import Quality
from dellk.settings.base import Run

# Each set of trials: its corpus, its condition, its number of speakers, and the seconds of each speaker's two sides.
WIDEBAND = [
    ("ocean16k", "clean", 70, 20),
    ("ocean16k", "room", 100, 8),
    ("ocean16k", "noise", 100, 8),
    ("voice16k", "clean", 150, 20),
    ("voice16k", "room", 90, 8),
    ("voice16k", "noise", 90, 8),
]
TELEPHONE = [("libri8k", "clean", 40, 16), ("ocean16k", "telephone", 50, 8), ("voice16k", "telephone", 60, 8)]
LEVEL_SECONDS = 15  # a network's cosines hardly grow with more speech than this, so its threshold stays level


class Conditions:
    """The impostors of one group share a room, or a kind of noise."""

    def __init__(self, shared: Path, rate: float) -> None:
        self.rate, self.random = rate, np.random.default_rng(0)
        self.rooms = sorted(shared.glob("rooms/*.flac"))[::2]
        self.noises = [sorted(kind.iterdir())[::2] for kind in sorted(shared.glob("noises/*/"))]

    def __call__(self, samples: np.ndarray, condition: str, group: int) -> np.ndarray:
        if condition == "room":
            return oaconvolve(samples, self._read(self.rooms[2 * group % len(self.rooms)]))[: len(samples)]
        if condition == "noise":
            noise = np.resize(self._read(self.random.choice(self.noises[group % len(self.noises)])), len(samples))
            return samples + noise * np.float32(10 ** (-10 / 20) * samples.std() / max(noise.std(), 1e-9))
        if condition == "telephone":
            return np.concatenate(list(resampled(resampled([samples], self.rate, 8000), 8000, self.rate)))
        return samples

    def _read(self, path: Path) -> np.ndarray:
        samples, rate = dellk.read_audio(path, 0)
        return np.concatenate(list(resampled([samples], rate, self.rate)))


def training_speakers(verifier: dellk.Verifier, data: Path, count: int, seconds: int) -> Iterator[SpeakerAudio]:
    """Each speaker's `sex` is the group of impostors: those of one sex, age group and language."""
    clips: list[Utterance] = chosen_clips(read_part(str(data)), count, seconds)
    ages, languages = (optional_map(str(data), name, "SPEAKER VALUE") for name in ("spk2age", "spk2lang"))
    with Loop(Run(skip_failed=True)) as loop:
        for name, spoken in grouped_by("speaker", clips).items():
            for audio in by_speaker(read_clips(spoken, verifier, None, loop)):
                yield replace(audio, sex=f"{audio.sex} {int(ages.get(name, 18)) < 18} {languages.get(name)}")


def embedded_set(verifier: dellk.Verifier, shared: Path, corpus: str, condition: str, count: int, seconds: int) -> list:
    altered, groups = Conditions(shared, verifier.sample_rate), {}

    def in_condition(audio: SpeakerAudio) -> SpeakerAudio:
        group = groups.setdefault(audio.sex, len(groups))
        return replace(audio, sessions=[altered(session, condition, group) for session in audio.sessions])

    speakers = training_speakers(verifier, shared / corpus / "data/train", count, seconds)
    return embed_speakers(verifier, map(in_condition, speakers), seconds, 1, cautious=False)


def fitted(sets: dict[tuple, CalibrationTrials]) -> dict[str, dict]:
    """Each band has its own threshold. ocean16k's targets share a session, so they take no part in the ratios."""

    def fit(rows: list[tuple]) -> Calibration:
        return Calibration.fit(CalibrationTrials.joined([sets[row] for row in rows]).fair_trials())

    regression = fit([row for row in sets if row[0] != "ocean16k"]).regression
    largest, calibrations = duration_measures(Quality(LEVEL_SECONDS, 6), Quality(LEVEL_SECONDS)), {}
    for band, rows in (("wideband", WIDEBAND), ("any_band", TELEPHONE)):
        calibration = fit(rows)
        terms = {name: [w, low, float(largest[name])] for name, (w, low, _) in calibration.trend.quality.items()}
        trend = replace(calibration.trend, quality=terms)
        calibrations[band] = replace(calibration, regression=regression, trend=trend, portable=True).state().settings
    return calibrations


def main(network: str, shared: str, name: str) -> None:
    verifier = dellk.load_verifier(network)
    sets = {row: embedded_set(verifier, Path(shared), *row) for row in WIDEBAND + TELEPHONE}
    result: dict = fitted({row: score_speakers(verifier, speakers) for row, speakers in sets.items()})
    probe = verifier.network.probe.astype(float)
    result["probe"] = (probe / np.linalg.norm(probe)).round(5).tolist()
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in result.items())
    (CALIBRATIONS / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
