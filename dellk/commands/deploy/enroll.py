"""enroll and gallery."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, json_option
from dellk.deploy.files import load_verifier, save_speaker
from dellk.deploy.gallery import Gallery
from dellk.deploy.system import Embedding
from dellk.errors import DellkError, log
from dellk.io.lists.corpora import audio_files
from dellk.io.store.atomic import write_text
from dellk.io.store.kinds import DATABASE
from dellk.parallel import ordered_map
from dellk.settings.base import Run
from dellk.settings.deploy import SpeechSettings


def _kinds_written(given: Mapping[str, Any]) -> set[str]:
    is_gallery = given["name"] is not None or os.path.isdir(given["audio"][0])
    return {DATABASE} if is_gallery else set()


@command("enroll", writes=_kinds_written, example="dellk enroll voices.dellk monday.wav friday.flac caller.speaker")
@arguments("MODEL", "AUDIO...", "SPEAKER|GALLERY>")
@click.option("--name", metavar="TEXT", help="Enrol into a gallery, under this name.")
@click.option("--add", is_flag=True, help="Add the audio to a speaker who is in the gallery already.")
@click.option("--trust", is_flag=True, help="Do not check that the audio is of one voice, and new to the gallery.")
@channel_option
def enroll(
    model: str,
    audio: tuple[str, ...],
    output: str,
    name: str | None,
    add: bool,
    trust: bool,
    channel: int | None,
    speech: SpeechSettings,
    run: Run,
) -> None:
    """MODEL is an exported model or an imported network. If AUDIO is a folder of speakers, they all go into the
    gallery, under their folders' names.
    """
    verifier = load_verifier(model)

    def embedded(paths: Sequence[str]) -> list[Embedding]:
        return list(ordered_map(lambda path: verifier.embed(path, channel), paths, run.threads))

    if name is None and not (len(audio) == 1 and os.path.isdir(audio[0])):
        if add:
            raise DellkError("--add is for a speaker in a gallery; give --name too")
        save_speaker(output, verifier.enroll(embedded(audio), speech, trust=trust))
        log.info("enrolled %s from %d file(s)", output, len(audio))
        return
    speakers = _speaker_folders(audio[0]) if name is None else {name: listed_files(audio)}
    with Gallery(output, verifier) as gallery:
        gallery.enroll_all({who: embedded(paths) for who, paths in speakers.items()}, speech, add, trust=trust)
    log.info("enrolled %d speaker(s) in %s from %d file(s)", len(speakers), output, sum(map(len, speakers.values())))


@command("gallery", example="dellk gallery --remove 'Ann Lee' staff.gallery")
@arguments("GALLERY")
@click.option("--remove", multiple=True, metavar="NAME", help="Remove this speaker, in place of listing them all.")
@json_option
def gallery(gallery: str, remove: tuple[str, ...], as_json: bool) -> None:
    """Prints each name, its number of files and its seconds of speech. enroll --name adds speakers."""
    with Gallery(gallery) as opened:
        if remove:
            opened.remove(*remove)
            return
        speakers = opened.speakers()
    for name, (files, seconds) in speakers.items():
        facts = {"name": name, "files": files, "seconds": round(seconds, 1)}
        line = json.dumps(facts) if as_json else "\t".join(map(str, facts.values()))
        write_text("-", line + "\n")


def listed_files(sources: Sequence[str]) -> list[str]:
    """A folder stands for the audio in it."""
    paths: list[str] = []
    for source in sources:
        if os.path.isdir(source):
            paths += [os.path.join(source, os.path.relpath(path, source)) for path in audio_files(source)]
        else:
            paths.append(source)
    return paths


def _speaker_folders(root: str) -> dict[str, list[str]]:
    speakers: dict[str, list[str]] = {}
    for path in listed_files([root]):
        name, separator, _ = os.path.relpath(path, root).partition(os.sep)
        if not separator:
            raise DellkError(f"{path} is not in a speaker's folder; move it, or give --name if {root} is one speaker's")
        speakers.setdefault(name, []).append(path)
    return speakers
