"""extract-mfcc and finish-feats."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.features.kaldi_defaults import FrontEndCommand, MfccCommand
from dellk.commands.options import channel_option, vad_option
from dellk.errors import BadEntry, DellkError, log
from dellk.frontend.audio import Audio
from dellk.frontend.features import FrontEnd
from dellk.frontend.finish import finish_features
from dellk.frontend.kaldi import energy_vad
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.data_dir import has_file
from dellk.io.store.kinds import TABLE
from dellk.io.store.lineage import FRONT_END_TOPICS
from dellk.io.store.records import Record
from dellk.runner.loop import Loop
from dellk.runner.values import as_features, wrong_kind
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.frontend import (
    SLIDING_SETTINGS,
    AudioSettings,
    EnergyVadSettings,
    FinishSettings,
    MfccSettings,
    VadSettings,
    checks_band,
)


@command(
    "extract-mfcc",
    writes=TABLE,
    cls=MfccCommand,
    shards=True,
    example="dellk extract-mfcc data/train feats.scp",
)
@arguments("DATA_DIR|WAV_SCP", "FEATS>")
@channel_option
@vad_option
def extract_mfcc(
    data_dir: str,
    output: str,
    channel: int | None,
    vad_table: str | None,
    mfcc: MfccSettings,
    vad: VadSettings,
    finish: FinishSettings,
    audio: AudioSettings,
    perturb: PerturbSettings,
    run: Run,
) -> None:
    """The stages are resampling, MFCCs, RASTA, deltas, keeping the speech, and CMVN. A wav.scp line that ends in a bar
    runs in bash. With --kaldi, the output is that of compute-mfcc-feats, and the defaults are Kaldi's, not
    those shown here. An option of the energy VAD or of sliding CMN turns that stage on.
    """
    from dellk.runner.recordings import map_utterances  # finish-feats starts faster without the decoders

    if has_file(data_dir, "feats.scp") and not has_file(data_dir, "wav.scp"):
        raise DellkError(
            f"{data_dir} has a feats.scp but no wav.scp, so there is no audio; to use those cepstra, run "
            f"dellk finish-feats {data_dir} FEATS"
        )
    if not vad_table and vad.vad_method != "none" and has_file(data_dir, "vad.scp"):
        unused = os.path.join(data_dir, "vad.scp")
        log.warning("%s is not used, as the VAD here decides; to use it, add --vad %s", unused, unused)
    front_end = FrontEnd(mfcc, vad, finish, check_band=checks_band(audio, perturb))
    parts = (mfcc, finish) if vad_table else (mfcc, vad, finish)
    record = Record().derived("features", run.job, **{FRONT_END_TOPICS[type(part)]: asdict(part) for part in parts})
    with _decisions(vad_table) as decisions:

        def compute(key: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
            return [front_end.from_blocks(Audio(blocks, rate, key), rate, decisions(key))]

        loop = Loop(run)
        results = map_utterances(compute, data_dir, channel, audio, perturb, loop, fork=True)
        loop.write_table(output, record, ((key, features) for key, (features,) in results))


@contextmanager
def _decisions(specifier: str | None) -> Iterator[Callable[[str], np.ndarray | None]]:
    """Looks up an utterance's external VAD decisions."""
    if not specifier:
        yield lambda key: None
        return
    with open_table(specifier) as table:
        entries = table.by_key()

        def lookup(key: str) -> np.ndarray:
            if key not in entries:
                raise BadEntry(f"{table.name} has no VAD decisions for it")
            value = entries[key].load()
            if not isinstance(value, np.ndarray) or value.ndim != 1 or not np.isin(value, (0, 1)).all():
                raise wrong_kind(f"VAD decisions of 0 and 1 in {table.name}", value)
            return value > 0

        yield lookup


@command(
    "finish-feats",
    writes=TABLE,
    cls=FrontEndCommand,
    shards=True,
    example="dellk finish-feats --vad scp:vad.scp scp:feats.scp finished.scp",
)
@arguments("CEPSTRA", "FEATS>")
@vad_option
@click.option("--kaldi", is_flag=True, expose_value=False, help="Apply no RASTA, deltas or CMVN unless asked for.")
def finish_feats(
    cepstra: str, output: str, vad_table: str | None, vad: EnergyVadSettings, finish: FinishSettings, run: Run
) -> None:
    """This applies RASTA, deltas, any VAD, and CMVN. An option of the energy VAD or of sliding CMN turns that stage on.
    CEPSTRA may be a data directory: its feats.scp is read, and its vad.scp is the default for --vad.
    """
    if os.path.isdir(cepstra):
        if not vad_table and vad.vad_method == "none" and has_file(cepstra, "vad.scp"):
            vad_table = os.path.join(cepstra, "vad.scp")
            log.info("using the decisions in %s", vad_table)
        cepstra = os.path.join(cepstra, "feats.scp")
    by_energy = vad.vad_method == "energy" and not vad_table
    # Only the settings that take effect are recorded, so that the record agrees with those of older UBMs.
    used = asdict(finish)
    if finish.cmvn != "sliding":
        for name in SLIDING_SETTINGS:
            del used[name]
    if by_energy:
        used |= asdict(vad)
    with open_table(cepstra, "features", one_pass=not run.job) as table, _decisions(vad_table) as decisions:
        record = table.record.derived("features", run.job, **{"finish-feats setting": used})
        loop = Loop(run)

        def finished() -> Iterator[tuple[str, np.ndarray]]:
            for key, frames in loop.each(table, as_features):
                try:
                    voiced = energy_vad(frames[:, 0], vad) if by_energy else decisions(key)
                    yield key, finish_features(frames, voiced, finish)
                except DellkError as error:
                    loop.fail(key, error)

        loop.write_table(output, record, finished())
