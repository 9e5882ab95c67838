"""init and synthesize: what a new working folder needs."""

import io
from pathlib import Path

import numpy as np
import soundfile

from dellk.commands.command import arguments, command
from dellk.corpus.voices import RATE, Voice
from dellk.errors import DellkError, log, some
from dellk.io.store.atomic import new_folder
from dellk.settings.corpus import SynthesisSettings
from dellk.workspace_files import workspace


@command("init", example="dellk init my-experiments")
@arguments("DIR")
def init(dir: str) -> None:
    origin = workspace()
    files = [path for name in ("recipes", "conf") for path in sorted((origin / name).rglob("*")) if path.is_file()]
    copies = {Path(dir, path.relative_to(origin)): path.read_bytes() for path in files if path.suffix != ".pyc"}
    if changed := [copy for copy, content in copies.items() if copy.exists() and copy.read_bytes() != content]:
        raise DellkError(f"these files differ from dellk's, so nothing was copied: {some(changed)}; move them first")
    for copy, content in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        if content.startswith(b"#!"):  # a wheel need not keep modes, so the content tells which files are programs
            mode = copy.stat().st_mode
            copy.chmod(mode | (mode & 0o444) >> 2)
    log.info("copied recipes/ and conf/; try %s", Path(dir, "recipes/demo/run.sh"))


@command("synthesize", example="dellk synthesize synthetic_audio")
@arguments("DIR")
def synthesize(dir: str, settings: SynthesisSettings) -> None:
    try:
        with new_folder(dir) as folder:
            for number in range(settings.speakers):
                random = np.random.default_rng([settings.seed, number])
                voice, speaker = Voice.draw(random, settings.distinctness), folder / f"synthetic{number:03d}"
                speaker.mkdir()
                for take in range(settings.recordings):
                    wav = io.BytesIO()  # libsndfile would not say why a write failed
                    soundfile.write(wav, voice.speak(settings.seconds, random), RATE, format="WAV")
                    (speaker / f"take{take}.wav").write_bytes(wav.getvalue())
    except OSError as error:
        raise DellkError(f"cannot write {dir}: {error.strerror}; check its permissions and the free space") from None
    log.info("wrote %d recordings of %d synthetic voices", settings.speakers * settings.recordings, settings.speakers)
