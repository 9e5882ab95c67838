"""enroll, verify, identify and gallery."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, json_option
from dellk.deploy.decision import ACCEPT, REJECT, UNDECIDED
from dellk.deploy.files import load_speaker, load_verifier, save_speaker
from dellk.deploy.gallery import Gallery
from dellk.deploy.identification import Identification
from dellk.deploy.verifier import Audio, Heard, Verifier
from dellk.errors import DellkError, naming
from dellk.frontend.resample import resampled
from dellk.io.audio import open_recording
from dellk.io.lists.corpora import audio_files
from dellk.io.store.atomic import write_text
from dellk.parallel import ordered_map
from dellk.runner.loop import log
from dellk.settings.base import Run
from dellk.settings.deploy import DecisionSettings, SpeechSettings

_LONGEST_HOURS = 2
_STATUS = {ACCEPT: 0, REJECT: 3, UNDECIDED: 4}  # 1 is an error, and 2 a wrong command line


@command("enroll", example="dellk enroll voices.dellk monday.wav friday.flac caller.speaker")
@arguments("MODEL", "AUDIO...", "SPEAKER|GALLERY>")
@click.option("--name", metavar="TEXT", help="Enrol into a gallery, under this name.")
@click.option("--add", is_flag=True, help="Add the audio to a speaker who is in the gallery already.")
@channel_option
def enroll(
    model: str,
    audio: tuple[str, ...],
    output: str,
    name: str | None,
    add: bool,
    channel: int | None,
    speech: SpeechSettings,
    run: Run,
) -> None:
    """If AUDIO is a folder of speakers, they all go into the gallery, under their folders' names."""
    verifier = load_verifier(model)

    def heard(paths: Sequence[str]) -> list[Heard]:
        return list(ordered_map(lambda path: _hear(path, channel, verifier), paths, run.threads))

    if name is None and not (len(audio) == 1 and os.path.isdir(audio[0])):
        if add:
            raise DellkError("--add is for a speaker in a gallery; give --name too")
        save_speaker(output, verifier.enroll(heard(audio), speech))
        log.info("enrolled %s from %d recordings", output, len(audio))
        return
    speakers = _speaker_folders(audio[0]) if name is None else {name: _files(audio)}
    with Gallery(output, verifier) as gallery:
        gallery.enroll_all({who: heard(paths) for who, paths in speakers.items()}, speech, add)
    who = f"{len(speakers)} speakers" if name is None else name
    log.info("enrolled %s in %s from %d recordings", who, output, sum(map(len, speakers.values())))


def _verify(
    model: str,
    speaker_path: str,
    path: str,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
) -> int:
    """The exit status."""
    verifier, speaker = load_verifier(model, True, asked.familiar), load_speaker(speaker_path)
    test = _hear(path, channel, verifier)
    with naming(f"{path} against {speaker_path}"):
        verdict = verifier.verify(speaker, test, asked.threshold, speech, false_accepts=asked.false_accepts)
    if verdict.reason:
        log.warning("undecided: %s", verdict.reason)
    write_text("-", (json.dumps(asdict(verdict)) if as_json else f"{verdict.score:.4f} {verdict.decision}") + "\n")
    return _STATUS[verdict.decision] * asked.exit_status


def _identify(
    model: str,
    gallery_path: str,
    sources: Sequence[str],
    channel: int | None,
    top: int,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
    run: Run,
) -> int:
    """The exit status. A file that cannot be used has its line too, and does not hold up the others."""
    verifier, paths, status, failed = load_verifier(model, True, asked.familiar), _files(sources), 0, 0

    def heard(path: str) -> Heard | DellkError:
        try:
            test = _hear(path, channel, verifier)
            with naming(path):
                verifier.shortage(test.speech[0], speech)
        except DellkError as error:
            return error
        return test

    with Gallery(gallery_path, verifier) as gallery:
        for path, test in zip(paths, ordered_map(heard, paths, run.threads), strict=True):
            if isinstance(test, DellkError):
                found, failed = Identification(None, UNDECIDED, str(test), None, []), failed + 1
                log.warning("%s", test)
            else:
                found = gallery.identify(test, asked.threshold, speech, false_accepts=asked.false_accepts, top=top)
                if found.reason:
                    log.warning("%s: undecided: %s", path, found.reason)
            write_text("-", (json.dumps({"file": path} | asdict(found)) if as_json else _line(path, found)) + "\n")
            status = max(status, _STATUS[found.decision])
    if failed and not run.skip_failed:
        raise DellkError(f"{failed} of {len(paths)} files could not be used; mend them, or pass --skip-failed")
    return status * asked.exit_status


def edit_gallery(path: str, removed: Sequence[str], as_json: bool) -> None:
    with Gallery(path) as gallery:
        if removed:
            gallery.remove(*removed)
            return
        rows = [(name, files, round(seconds, 1)) for name, (files, seconds) in gallery.speakers().items()]
    named = (json.dumps(dict(zip(("name", "files", "seconds"), row, strict=True))) for row in rows)
    write_text("-", "".join(f"{line}\n" for line in (named if as_json else ("\t".join(map(str, row)) for row in rows))))


def _line(path: str, found: Identification) -> str:
    """Tabs part the fields, as names may hold spaces. A path that would break the line is quoted."""
    ranking = (f"{name}\t{score:.4f}" for name, score in found.ranking)
    answer = "none" if found.decision == REJECT else found.decision
    return "\t".join([path if path.isprintable() else json.dumps(path), answer, *ranking])


def _files(sources: Sequence[str]) -> list[str]:
    """A folder stands for the audio in it."""
    paths: list[str] = []
    for one in sources:
        paths += [os.path.join(one, *_below(one, own)) for own in audio_files(one)] if os.path.isdir(one) else [one]
    return paths


def _below(folder: str, path: Path) -> tuple[str, ...]:
    return path.relative_to(os.path.abspath(folder)).parts


def _speaker_folders(root: str) -> dict[str, list[str]]:
    speakers: dict[str, list[str]] = {}
    for path in audio_files(root):
        if len(names := _below(root, path)) < 2:
            raise DellkError(f"{path} is not in a speaker's folder; move it, or give --name if {root} is one speaker's")
        speakers.setdefault(names[0], []).append(str(path))
    return speakers


def _hear(path: str, channel: int | None, verifier: Verifier) -> Heard:
    audio = _read(path, channel, verifier)
    with naming(path):
        return verifier.hear(audio)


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


@command("verify", output=None, example="dellk verify voices.dellk caller.speaker today.wav")
@arguments("MODEL", "SPEAKER", "AUDIO")
@channel_option
@json_option
def verify(
    model: str,
    speaker: str,
    audio: str,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
) -> None:
    """Prints the log-likelihood ratio, then accept, reject or undecided. A model accepts only once it is adapted, or with
    --familiar.
    """
    click.get_current_context().exit(_verify(model, speaker, audio, channel, as_json, asked, speech))


@command("identify", output=None, skips=True, example="dellk identify voices.dellk staff.gallery calls/*.wav")
@arguments("MODEL", "GALLERY", "AUDIO...")
@click.option("--top", type=click.IntRange(1), default=1, show_default=True, metavar="N", help="Speakers to print.")
@channel_option
@json_option
def identify(
    model: str,
    gallery: str,
    audio: tuple[str, ...],
    top: int,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
    run: Run,
) -> None:
    """Prints, with tabs between: the file; accept, none or undecided; and the best names, each with its score."""
    status = _identify(model, gallery, audio, channel, top, as_json, asked, speech, run)
    click.get_current_context().exit(status)


@command("gallery", output=None, example="dellk gallery --remove 'Ann Lee' staff.gallery")
@arguments("GALLERY")
@click.option("--remove", multiple=True, metavar="NAME", help="Remove this speaker, in place of listing them all.")
@json_option
def gallery(gallery: str, remove: tuple[str, ...], as_json: bool) -> None:
    """Prints each name, its recordings and its seconds of speech. enroll --name adds speakers."""
    edit_gallery(gallery, remove, as_json)
