"""verify and compare."""

import json
from dataclasses import asdict

import click

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, json_option
from dellk.deploy.decision import ACCEPT, REJECT, UNDECIDED, Verdict
from dellk.deploy.files import load_speaker, load_verifier
from dellk.errors import log, naming
from dellk.io.store.atomic import write_text
from dellk.parallel import ordered_map
from dellk.settings.base import Run
from dellk.settings.deploy import DecisionSettings, SpeechSettings

EXIT_STATUS = {ACCEPT: 0, REJECT: 3, UNDECIDED: 4}  # 1 is an error, and 2 a wrong command line


@command("verify", example="dellk verify voices.dellk caller.speaker today.wav")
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
    """Prints the log-likelihood ratio, and then accept, reject or undecided. A network that dellk recognises decides
    at once. Any other model gives no accept until you have run adapt on it, or give --familiar.
    """
    verifier, enrolled = load_verifier(model, True, asked.familiar), load_speaker(speaker)
    test = verifier.embed(audio, channel)
    with naming(f"{audio} against {speaker}"):
        verdict = verifier.verify(enrolled, test, asked.threshold, speech, false_accepts=asked.false_accepts)
    _report(verdict, as_json, asked)


@command("compare", example="dellk compare campplus.network monday.wav today.wav")
@arguments("MODEL", "A", "B")
@channel_option
@json_option
def compare(
    model: str,
    a: str,
    b: str,
    channel: int | None,
    as_json: bool,
    asked: DecisionSettings,
    speech: SpeechSettings,
    run: Run,
) -> None:
    """MODEL is an imported network or an exported model. A is enrolled and B is verified, and the command prints what
    verify prints.
    """
    verifier = load_verifier(model, familiar=asked.familiar)
    first, second = ordered_map(lambda path: verifier.embed(path, channel), [a, b], run.threads)
    with naming(f"{b} against {a}"):
        verdict = verifier.compare(first, second, asked.threshold, speech, false_accepts=asked.false_accepts)
    _report(verdict, as_json, asked)


def _report(verdict: Verdict, as_json: bool, asked: DecisionSettings) -> None:
    if verdict.reason:
        log.warning("undecided: %s", verdict.reason)
    else:
        log.info("the threshold for this trial is %.2f", verdict.threshold)
    write_text("-", (json.dumps(asdict(verdict)) if as_json else f"{verdict.score:.4f} {verdict.decision}") + "\n")
    click.get_current_context().exit(EXIT_STATUS[verdict.decision] * asked.exit_status)
