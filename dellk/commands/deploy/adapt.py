"""adapt."""

import json
from dataclasses import asdict

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, json_option
from dellk.corpus.sampling import drawn
from dellk.deploy import adaptation
from dellk.deploy.adaptation import ErrorRates
from dellk.deploy.files import load_verifier, save_verifier
from dellk.deploy.speaker_audio import SIDE_SECONDS, by_speaker, chosen_clips, find_clips, read_clips
from dellk.errors import log, naming
from dellk.io.store.atomic import write_text
from dellk.settings.base import Run


@command("adapt", writes="model", skips=True, example="dellk adapt voices.dellk front_desk/ front_desk.dellk")
@arguments("MODEL", "AUDIO", "NEW_MODEL>")
@channel_option
@json_option
def adapt(model: str, audio: str, output: str, channel: int | None, as_json: bool, run: Run) -> None:
    """AUDIO is a folder of speakers, a folder of files or a data directory, with 15 or more people. The command prints
    the error rates on held-out speakers. Enrolled speakers and galleries work with the new model too.
    """
    verifier, (clips, labelled) = load_verifier(model), find_clips(audio)
    if labelled:
        clips = chosen_clips(clips, adaptation.MAX_SPEAKERS, SIDE_SECONDS)
    else:
        clips = drawn(clips, adaptation.MAX_UNLABELLED_FILES)
    read = read_clips(clips, verifier, channel, run, check=True)
    with naming(audio):
        if labelled:
            found = adaptation.adapt_labelled(verifier, by_speaker(read), run.threads)
        else:
            found = adaptation.adapt_unlabelled(verifier, [samples for _, samples in read], run.threads)
    save_verifier(output, found.verifier)
    log.info("adapted on %d speakers%s", found.speakers, "" if labelled else ", as far as they could be told apart")
    if not any(rates.false_rejects for rates in found.rates):
        log.info("false rejects can be measured only on a folder of speakers with several sessions each")
    heading = f"{'speech on the shorter side':28}{'false accepts (at most)':25}false rejects (at most)\n"
    facts = {"speakers": found.speakers, "rates": list(map(asdict, found.rates))}
    write_text("-", json.dumps(facts) + "\n" if as_json else heading + "".join(map(_line, found.rates)))


def _line(rates: ErrorRates) -> str:
    low, high = rates.seconds
    band = f"{low:g} to {high:g} s" if high else f"{low:g} s or more"
    return f"{band:28}{_cell(rates.false_accepts):25}{_cell(rates.false_rejects)}\n"


def _cell(rate: tuple[float, float] | None) -> str:
    return f"{rate[0]:.2%} ({rate[1]:.1%})" if rate else "unknown"
