"""identify."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial

import click

from dellk.commands.command import arguments, command
from dellk.commands.deploy.enroll import listed_files
from dellk.commands.deploy.rttm import file_ids, write_rttm
from dellk.commands.deploy.verify import EXIT_STATUS
from dellk.commands.options import channel_option, json_option
from dellk.deploy.decision import ACCEPT, REJECT, UNDECIDED
from dellk.deploy.files import load_verifier
from dellk.deploy.gallery import Gallery
from dellk.deploy.identification import Identification
from dellk.deploy.measures import SECONDS
from dellk.deploy.system import Embedding
from dellk.deploy.timeline import Turn
from dellk.errors import DellkError, log, naming
from dellk.io.store.atomic import write_text
from dellk.parallel import ordered_map
from dellk.settings.base import Run
from dellk.settings.deploy import DecisionSettings, SpeechSettings

_FAILED = "failed"


@command("identify", skips=True, example="dellk identify voices.dellk staff.gallery calls/*.wav")
@arguments("MODEL", "GALLERY", "AUDIO...")
@click.option("--top", type=click.IntRange(1), default=1, show_default=True, metavar="N", help="Speakers to print.")
@click.option("--timeline", is_flag=True, help="Print when each enrolled speaker speaks, in audio of any length.")
@click.option("--rttm", is_flag=True, help="Print the turns of every voice as RTTM, with strangers as unknown-N.")
@channel_option
@json_option
def identify(
    model: str,
    gallery: str,
    audio: tuple[str, ...],
    top: int,
    timeline: bool,
    rttm: bool,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
    run: Run,
) -> None:
    """Prints a line for each file, with tabs between: the file; accept, none or undecided; and the best names, each
    with its score. With --timeline it prints a line for each turn: the file, start, end, name and score. With
    --rttm it prints every voice's turns as RTTM.
    """
    by_turns = timeline or rttm
    if by_turns and (top > 1 or speech.min_speech):
        raise DellkError(
            "--timeline and --rttm give one name for a turn of any length; leave out --top and --min-speech"
        )
    if rttm and as_json:
        raise DellkError("--rttm and --json are two formats; leave one out")
    paths = listed_files(audio)
    with Gallery(gallery, load_verifier(model, not by_turns, asked.familiar)) as opened:
        if by_turns:
            opened.verifier.require_threshold(asked.threshold, asked.false_accepts)
            opened.speakers()  # a bad gallery is no file's fault
            write = partial(write_rttm, file_ids(paths), channel) if rttm else partial(_print_turn, as_json)
            outcomes = [_print_turns(opened, path, channel, write, asked, run) for path in paths]
        else:
            outcomes = list(_print_names(opened, paths, top, channel, as_json, asked, speech, run))
    if (failed := outcomes.count(_FAILED)) and not run.skip_failed:
        raise DellkError(f"{failed} of {len(paths)} files could not be used; mend them, or pass --skip-failed")
    status = max((EXIT_STATUS.get(outcome, EXIT_STATUS[UNDECIDED]) for outcome in outcomes), default=0)
    click.get_current_context().exit(status * asked.exit_status)


def _print_names(
    gallery: Gallery,
    paths: Sequence[str],
    top: int,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
    run: Run,
) -> Iterator[str]:
    """Yields each file's outcome. A file that cannot be used has its line too, and does not hold up the others."""

    def embedded(path: str) -> Embedding | DellkError:
        try:
            test = gallery.verifier.embed(path, channel)
            with naming(path):
                gallery.verifier.shortage(test.speech[SECONDS], speech)
        except DellkError as error:
            return error
        return test

    for path, test in zip(paths, ordered_map(embedded, paths, run.threads), strict=True):
        if isinstance(test, DellkError):
            found = Identification(None, UNDECIDED, str(test), None, [])
            log.warning("%s", test)
        else:
            found = gallery.identify(test, asked.threshold, speech, false_accepts=asked.false_accepts, top=top)
            if found.reason:
                log.warning("%s: undecided: %s", path, found.reason)
            elif not as_json:
                log.info("%s: the threshold for %s is %.2f", path, found.ranking[0][0], found.threshold)
        ranking = [f"{name}\t{score:.4f}" for name, score in found.ranking]
        _print(path, asdict(found), ["none" if found.decision == REJECT else found.decision, *ranking], as_json)
        yield _FAILED if isinstance(test, DellkError) else found.decision


def _print_turns(
    gallery: Gallery,
    path: str,
    channel: int | None,
    write: Callable[[str, Turn], None],
    asked: DecisionSettings,
    run: Run,
) -> str:
    """The file's outcome, which is an accept if any voice has a name."""
    turns = gallery.timeline(
        path, asked.threshold, false_accepts=asked.false_accepts, channel=channel, threads=run.threads
    )
    spoken: dict[str, float] = defaultdict(float)  # seconds: accepted, rejected, or undecided for each reason
    is_usable = False
    try:
        for turn in turns:
            write(path, turn)
            is_usable |= turn.score is not None
            spoken[ACCEPT if turn.name else turn.reason or REJECT] += turn.end - turn.start
    except DellkError as error:
        log.warning("%s", error)
        return _FAILED
    total = sum(spoken.values())
    named = spoken.pop(ACCEPT, 0)
    log.info("%s: %.1f s of %.1f s of speech matched nobody", path, spoken.pop(REJECT, 0), total)
    for reason, seconds in spoken.items():
        log.warning("%s: %.1f s are undecided: %s", path, seconds, reason)
    if total and not is_usable:
        return _FAILED
    return ACCEPT if named else UNDECIDED if spoken else REJECT


def _print_turn(as_json: bool, path: str, turn: Turn) -> None:
    if turn.name:
        facts = {"start": turn.start, "end": turn.end, "name": turn.name, "score": turn.score}
        _print(path, facts, [f"{turn.start:.2f}", f"{turn.end:.2f}", turn.name, f"{turn.score:.4f}"], as_json)


def _print(path: str, facts: dict[str, object], fields: list[str], as_json: bool) -> None:
    """Tabs part the fields, as names may hold spaces. A path that would break the line is quoted."""
    line = "\t".join([path if path.isprintable() else json.dumps(path), *fields])
    write_text("-", (json.dumps({"file": path} | facts) if as_json else line) + "\n")
