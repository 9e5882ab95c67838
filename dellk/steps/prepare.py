"""prepare-data, prepare-sre06, synthesize and init."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

import dellk
from dellk.corpus.protocol import Clip, Protocol, split_speakers, training_parts
from dellk.errors import DellkError, naming, some
from dellk.io.audio import open_recording
from dellk.io.lists.corpora import SphereFiles, folder_clips
from dellk.io.lists.data_dir import part_files, trial_lines
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_rows
from dellk.io.store.atomic import new_folder, write_text
from dellk.io.store.records import Record
from dellk.runner.loop import Loop, log
from dellk.scoring.trials import Trials, match_names, require_names
from dellk.settings.base import Run
from dellk.settings.corpus import ProtocolSettings, SynthesisSettings


def prepare_data(
    root: str, target: str, layout: str, trials: str | None, channel: int | None, settings: ProtocolSettings, run: Run
) -> None:
    clips = []
    with Loop(run, Record(), "files") as loop:
        for clip in loop.progress(folder_clips(root, layout)):
            try:
                clips.append(_opened(clip, channel) if layout == "folders" else replace(clip, channel=channel))
                loop.done += 1
            except DellkError as error:
                loop.fail(clip.key, error)
    with naming(root):
        write_protocol(_given_trials(clips, trials, settings) if trials else split_speakers(clips, settings), target)


def prepare_sre06(
    audio: Sequence[str], trn: Sequence[str], key_source: str, training: str, target: str, settings: ProtocolSettings
) -> None:
    from dellk.io.lists.trial_files import read_key

    files, (key, is_target) = SphereFiles(audio), read_key(key_source, ["sex", "gender"])
    models = {model: names for source in trn for model, names in read_enrolments(source).items()}
    require_names(
        key.models.names, match_names(key.models.names, list(models)), "models", " and ".join(trn), "add a --trn"
    )
    rows = [row.fields for row in read_rows(training, "SPEAKER SEX [CORPUS] SEGMENT SIDE")]
    enrolled = [(name, model) for model in key.models.names for name in models[model]]
    files.require([*key.tests.names, *(name for name, _ in enrolled), *(row[-2] for row in rows)])
    column = key.conditions.get("sex") or key.conditions.get("gender")
    sexes = dict(zip(key.models.codes.tolist(), column.codes.tolist(), strict=True)) if column else {}
    sex_of = {key.models.names[model]: column.names[code].lower()[0] for model, code in sexes.items() if column}
    # The key names no speakers: a test's speaker is known only as a model that it matches.
    speakers = dict(zip(key.tests.codes[is_target].tolist(), key.models.codes[is_target].tolist(), strict=True))
    tests = [
        files.clip(name, key.models.names[speakers[i]] if i in speakers else None)
        for i, name in enumerate(key.tests.names)
    ]
    parts = training_parts([files.clip(f"{row[-2]}:{row[-1]}", row[0], row[1].lower()) for row in rows], settings)
    parts["enroll"] = [(files.clip(name, model, sex_of.get(model)), model) for name, model in enrolled]
    parts["test"] = [(clip, clip.speaker) for clip in tests]
    write_protocol(Protocol(parts, _listed(key, is_target, key.models.names, [clip.key for clip in tests])), target)


def write_protocol(protocol: Protocol, target: str) -> None:
    with new_folder(target) as folder:
        for part, labelled in protocol.parts.items():
            for name, text in part_files(labelled).items():
                write_text(str(folder / part / name), text)
            log.info(
                "%s: %d utterances of %d speakers", part, len(labelled), len({clip.speaker for clip, _ in labelled})
            )
        write_text(str(folder / "trials"), trial_lines(protocol.trials))
    log.info("%d trials, %d of them target", len(protocol.trials), sum(same for _, _, same in protocol.trials))


def synthesize(target: str, settings: SynthesisSettings) -> None:
    from dellk.corpus.voices import RATE, Voice

    with new_folder(target) as folder:
        for speaker in range(settings.speakers):
            random = np.random.default_rng([settings.seed, speaker])
            voice, own = Voice.draw(random), folder / f"synthetic{speaker:03d}"
            own.mkdir()
            for take in range(settings.recordings):
                soundfile.write(own / f"take{take}.wav", voice.speak(settings.seconds, random), RATE)
    log.info("wrote %d recordings of %d synthetic voices", settings.speakers * settings.recordings, settings.speakers)


def init(target: str) -> None:
    """A wheel carries the recipes inside the package; a checkout has them beside it."""
    package = Path(dellk.__file__).parent
    origin = package / "workspace" if (package / "workspace").is_dir() else package.parent
    files = [path for name in ("recipes", "conf") for path in sorted((origin / name).rglob("*")) if path.is_file()]
    copies = {path: Path(target, path.relative_to(origin)) for path in files if "__pycache__" not in path.parts}
    if changed := [copy for path, copy in copies.items() if copy.exists() and copy.read_bytes() != path.read_bytes()]:
        raise DellkError(f"these files differ from dellk's, so nothing was copied: {some(changed)}; move them first")
    for path, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            copy.chmod(0o755 if copy.name == "run.sh" else 0o644)
    log.info("copied recipes/ and conf/; try %s", Path(target, "recipes/demo/run.sh"))


def _opened(clip: Clip, channel: int | None) -> Clip:
    """Check that the audio starts to decode. In a mixed folder, --channel concerns only the files that have several."""
    with open_recording(clip.source) as recording, naming(clip.source):
        clip = replace(clip, channel=channel if recording.channels > 1 else None)
        if next(recording.stretch(channel=clip.channel), None) is None:
            raise DellkError("it holds no samples; remove it")
    return clip


def _given_trials(clips: list[Clip], source: str, settings: ProtocolSettings) -> Protocol:
    """Trials between single utterances, as VoxCeleb's are. All other speakers train."""
    from dellk.io.lists.trial_files import read_key

    key, is_target = read_key(source)
    sides = []
    for names in (key.models.names, key.tests.names):
        places = match_names(names, [clip.key for clip in clips])
        require_names(names, places, f"utterances of {source}", "it", "give the folder that holds all the audio")
        sides.append([clips[place] for place in places])
    evaluated = {clip.speaker for side in sides for clip in side}
    parts = training_parts([clip for clip in clips if clip.speaker not in evaluated], settings)
    parts |= {"enroll": [(clip, clip.key) for clip in sides[0]], "test": [(clip, clip.speaker) for clip in sides[1]]}
    return Protocol(parts, _listed(key, is_target, *([clip.key for clip in side] for side in sides)))


def _listed(key: Trials, is_target: np.ndarray, models: list[str], tests: list[str]) -> list[tuple[str, str, bool]]:
    rows = zip(key.models.codes.tolist(), key.tests.codes.tolist(), is_target.tolist(), strict=True)
    return [(models[model], tests[test], same) for model, test, same in rows]
