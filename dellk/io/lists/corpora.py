"""Find the clips of a corpus on disk: speakers' folders, LibriSpeech, VoxCeleb or SRE06."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from dellk.corpus.protocol import Clip
from dellk.errors import DellkError, some
from dellk.io.lists.text import decode, read_rows
from dellk.io.streams import open_input

_DECODED = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".sph", ".aif", ".aiff", ".au", ".caf", ".w64", ".rf64"}
_THROUGH_FFMPEG = {".m4a", ".aac", ".mp4", ".wma", ".amr", ".webm", ".3gp"}


def audio_files(root: str) -> list[Path]:
    """Absolute paths in order, without hidden files."""
    if not os.path.isdir(root):
        raise DellkError(f"{root} is not a folder")
    found, visited = [], set()
    for folder, folders, names in os.walk(os.path.abspath(root), followlinks=True):
        visited.add(os.path.realpath(folder))
        shown = (name for name in sorted(folders) if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in shown if os.path.realpath(os.path.join(folder, name)) not in visited]
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in _DECODED | _THROUGH_FFMPEG]
    if not found:
        raise DellkError(f"there are no audio files under {root}; check the path")
    if odd := [repr(str(path)) for path in found if re.search("[\r\n\ud800-\udfff]", str(path))]:
        raise DellkError(
            f"a wav.scp cannot hold these names, which are not one line of UTF-8: {some(odd)}; rename them"
        )
    return found


def wav_source(path: Path) -> str:
    if path.suffix.lower() in _THROUGH_FFMPEG:
        return f"ffmpeg -v error -i {shlex.quote(str(path))} -f wav - |"
    return str(path)


def folder_clips(root: str, layout: str) -> list[Clip]:
    """In `folders`, a clip's recording is its sub-folder within the speaker's, or else the file itself.

    The other layouts end in SPEAKER/RECORDING/FILE, under any number of folders.
    """
    base, sexes = Path(os.path.abspath(root)), _sexes(root, layout)
    clips: dict[str, Clip] = {}
    speaker_folders: dict[str, str] = {}
    for path in audio_files(root):
        names = [*path.relative_to(base).parts[:-1], path.stem]
        if len(names) < (2 if layout == "folders" else 3):
            form = "SPEAKER/FILE" if layout == "folders" else "SPEAKER/RECORDING/FILE"
            raise DellkError(f"{path} is not laid out as {form} under {root}; move it, or check --layout")
        names = names if layout == "folders" else names[-3:]
        speaker, *rest = (re.sub(r"""[\s,;"'#:|\\\[\]]+""", "_", name) for name in names)
        if speaker_folders.setdefault(speaker, names[0]) != names[0]:
            raise DellkError(f"the folders {speaker_folders[speaker]!r} and {names[0]!r} would share an id; rename one")
        key = rest[-1] if layout == "librispeech" else "-".join([speaker, *rest])
        if key in clips:
            raise DellkError(f"{clips[key].source} and {path} would share the id {key}; remove or rename one")
        clips[key] = Clip(key, speaker, f"{speaker}-{rest[0]}", wav_source(path), sexes.get(speaker))
    return list(clips.values())


def _sexes(root: str, layout: str) -> dict[str, str]:
    """From a spk2gender file, SPEAKERS.TXT or vox*_meta.csv, in the folder or, for the corpora, the one above."""
    if layout == "folders":
        listed = read_rows(path, "SPEAKER SEX") if os.path.exists(path := os.path.join(root, "spk2gender")) else []
        return {row.fields[0]: row.fields[1].lower()[0] for row in listed}
    sexes: dict[str, str] = {}
    for folder in (Path(root), Path(root).resolve().parent):
        for table in sorted(folder.glob("SPEAKERS.TXT" if layout == "librispeech" else "vox*_meta.csv")):
            with open_input(str(table)) as file:
                rows = [re.split(r"\s*[|,\t]\s*", line) for _, line in decode(file.read(), str(table))]
            sexes |= {row[0]: cell.lower() for row in rows for cell in row[1:3] if cell.lower() in ("m", "f")}
    return sexes


class SphereFiles:
    """NIST segments by name, wherever they lie under the audio folders."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._paths = {path.stem.lower(): path for root in roots for path in audio_files(root)}

    def clip(self, name: str, speaker: str | None = None, sex: str | None = None) -> Clip:
        """`name` is segment[.sph][:A|:B]. A side picks a channel."""
        segment, side = self._split(name)
        key = f"{segment}_{side}" if side else segment
        channel = "AB".index(side) if side else None
        return Clip(key, speaker or key, key, wav_source(self._paths[segment.lower()]), sex, channel=channel)

    def require(self, names: Iterable[str]) -> None:
        segments = dict.fromkeys(self._split(name)[0] for name in names)
        if absent := [segment for segment in segments if segment.lower() not in self._paths]:
            raise DellkError(
                f"{len(absent)} segments have no audio file: {some(absent)}; add their folder with --audio"
            )

    @staticmethod
    def _split(name: str) -> tuple[str, str]:
        match = re.fullmatch(r"(?:.*/)?(.*?)(?:\.sph)?(?::([AB]))?", name, re.IGNORECASE)
        assert match
        return match[1], (match[2] or "").upper()
