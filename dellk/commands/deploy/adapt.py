"""adapt."""

import json
import random
from dataclasses import asdict

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, json_option
from dellk.deploy import adaptation
from dellk.deploy.adaptation import ErrorRates
from dellk.deploy.files import load_verifier, save_verifier
from dellk.deploy.rehearsal import cut_all
from dellk.deploy.speaker_audio import find_clips, read_clips, read_voices
from dellk.errors import naming
from dellk.io.store.atomic import write_text
from dellk.io.store.records import Record
from dellk.runner.loop import Loop, log
from dellk.settings.base import Run


def _adapt(model: str, source: str, target: str, channel: int | None, as_json: bool, run: Run) -> None:
    verifier, (clips, labelled) = load_verifier(model), find_clips(source)
    with Loop(run, Record(), "recordings") as loop:
        if labelled:
            voices = read_voices(clips, adaptation.MOST_SPEAKERS, verifier, channel, loop, check=True)
            speakers = cut_all(verifier, voices, run.threads)
        else:
            chosen = random.Random(0).sample(clips, min(len(clips), adaptation.MOST_UNLABELLED))
            audio = [(own, verifier.sample_rate) for _, own in read_clips(chosen, verifier, channel, loop, check=True)]
    with naming(source):
        found = (
            adaptation.adapt_to(verifier, speakers)
            if labelled
            else adaptation.adapt(verifier, audio, None, run.threads)
        )
    save_verifier(target, found.verifier)
    log.info("adapted on %d speakers%s", found.speakers, "" if labelled else ", as far as they could be told apart")
    if not any(rates.false_rejects for rates in found.rates):
        log.info("false rejects can be measured only on a folder of speakers with several recordings each")
    heading = f"{'speech on the shorter side':28}{'false accepts (at most)':25}false rejects (at most)\n"
    facts = {"speakers": found.speakers, "rates": list(map(asdict, found.rates))}
    write_text("-", json.dumps(facts) + "\n" if as_json else heading + "".join(map(_line, found.rates)))


def _line(rates: ErrorRates) -> str:
    low, high = rates.seconds
    cells = [f"{one[0]:.2%} ({one[1]:.1%})" if one else "unknown" for one in (rates.false_accepts, rates.false_rejects)]
    return f"{f'{low:g} to {high:g} s' if high else f'{low:g} s or more':28}{cells[0]:25}{cells[1]}\n"


@command("adapt", skips=True, example="dellk adapt voices.dellk front_desk/ front_desk.dellk")
@arguments("MODEL", "AUDIO", "NEW_MODEL>")
@channel_option
@json_option
def adapt(model: str, audio: str, output: str, channel: int | None, as_json: bool, run: Run) -> None:
    """AUDIO is a folder of speakers, a folder of files, or a data directory, with 15 or more people. Prints the error
    rates to expect. Enrolled speakers and galleries work with the new model too.
    """
    _adapt(model, audio, output, channel, as_json, run)
