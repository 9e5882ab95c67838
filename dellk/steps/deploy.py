"""enroll and verify."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from dellk.errors import DellkError, naming
from dellk.frontend.resample import resampled
from dellk.io.audio import open_recording
from dellk.io.store.atomic import write_text
from dellk.io.store.verifier_file import load_speaker, load_verifier, save_speaker
from dellk.runner.loop import log
from dellk.settings.deploy import SpeechSettings
from dellk.system.verifier import Audio, Verifier

_LONGEST_HOURS = 2


def enroll(model: str, recordings: Sequence[str], target: str, channel: int | None, speech: SpeechSettings) -> None:
    verifier, vectors = load_verifier(model), []
    for path in recordings:
        audio = _read(path, channel, verifier)
        with naming(path):
            vectors.append(verifier.vectors(audio, speech))
    save_speaker(target, verifier.enroll_vectors(vectors))
    log.info("enrolled %s from %d recordings", target, len(recordings))


def verify(
    model: str,
    speaker_path: str,
    path: str,
    channel: int | None,
    threshold: float | None,
    as_json: bool,
    speech: SpeechSettings,
) -> None:
    verifier, speaker = load_verifier(model, verify_only=True), load_speaker(speaker_path)
    audio = _read(path, channel, verifier)
    with naming(f"{path} against {speaker_path}"):
        verdict = verifier.verify(speaker, audio, threshold, speech)
    plain = f"{verdict.score:.4f} {'accept' if verdict.accepted else 'reject'}"
    write_text("-", (json.dumps(asdict(verdict)) if as_json else plain) + "\n")


def _read(path: str, channel: int | None, verifier: Verifier) -> Audio:
    """At no higher a rate than the model needs, and only up to the limit, so that memory is bounded."""
    with open_recording(path, pipes=False) as recording, naming(path):
        rate, blocks, length = min(recording.rate, verifier.sample_rate), [np.zeros(0, np.float32)], 0
        for block in resampled(recording.stretch(channel=channel), recording.rate, rate):
            blocks.append(block)
            if (length := length + len(block)) > 3600 * _LONGEST_HOURS * rate:
                raise DellkError(
                    f"it is over the limit of {_LONGEST_HOURS} hours; cut out a few minutes of the speaker"
                )
    return np.concatenate(blocks), rate
