"""Find the clips of a corpus on disk: speakers' folders, LibriSpeech, VoxCeleb or SRE06."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dellk.corpus.grouping import grouped
from dellk.corpus.protocol import MIN_SPEAKERS
from dellk.errors import DellkError, log, some
from dellk.io.audio.suffixes import AUDIO_SUFFIXES, take_name
from dellk.io.lists.data_dir import SEXES, Utterance
from dellk.io.lists.text import read_lines
from dellk.io.store import ledger
from dellk.io.streams import portable_path

_SUBSET = re.compile(r"(train|training|dev|valid|validation|eval|test)([-_].*)?|dr\d", re.IGNORECASE)


def audio_files(root: str) -> list[Path]:
    """Absolute paths in order. What else is there gets a warning."""
    found = []
    visited = {os.path.realpath(root)}
    ignored: dict[str, list[Path]] = defaultdict(list)

    def unreadable(error: OSError) -> None:
        raise DellkError(f"cannot list {error.filename}: {error.strerror}; give a folder, and let all of it be read")

    for folder, folders, names in Path(os.path.abspath(root)).walk(on_error=unreadable, follow_symlinks=True):
        candidates = sorted(folders)
        folders.clear()  # the walk enters those that are put back
        for name in candidates:
            real = os.path.realpath(folder / name)
            if name.startswith((".", "__MACOSX")):
                ignored["hidden folders"].append(folder / name)
            elif real in visited:
                ignored["folders that were read under another name"].append(folder / name)
            else:
                visited.add(real)
                folders.append(name)
        for name in sorted(names):
            path = folder / name
            if name.startswith("."):
                ignored["hidden files"].append(path)
            elif path.suffix.lower() in AUDIO_SUFFIXES:
                found.append(path)
            elif not re.fullmatch(r"spk2gender|SPEAKERS\.TXT|vox.*_meta\.csv", name):
                ignored["files without the extension of an audio format"].append(path)
    for kind, paths in ignored.items():
        if "extension" in kind:
            suffixes = Counter(path.suffix.lower() or "none" for path in paths).most_common()
            kind += f" ({some([f'{suffix}: {count}' for suffix, count in suffixes], 10)})"
        log.warning("left out %d %s: %s", len(paths), kind, some(paths, 3))
    if not found:
        raise DellkError(f"there are no audio files under {root}; check the path")
    return found


def folder_clips(root: str, layout: str, pattern: str | None = None) -> list[Utterance]:
    """In `folders`, a clip's session is its sub-folder within the speaker's, or else the file itself.

    The other layouts end in SPEAKER/SESSION/FILE, under any number of folders. A `pattern` replaces the layout.
    In `any`, which is for work that needs no speakers, the files may lie at any depth.
    """
    expression = _compiled(pattern) if pattern else None
    clips: dict[str, Utterance] = {}
    spellings: dict[str, str] = {}
    for path in audio_files(root):
        names = [*_below(root, path)[:-1], path.stem]
        if expression:
            speaker, session = _by_pattern(expression, "/".join(names), path)
        elif len(names) < {"any": 1, "folders": 2}.get(layout, 3):
            form = "SPEAKER/FILE" if layout == "folders" else "SPEAKER/SESSION/FILE"
            raise DellkError(
                f"{path} is not laid out as {form} under {root}; move it, "
                "check --layout, or find the speaker in each name with --pattern, such as '^([^_]+)_'"
            )
        else:
            speaker, *names = names if layout in ("any", "folders") else names[-3:]
            session = names[0] if names else speaker
        label = _as_id(speaker)
        if spellings.setdefault(label, speaker) != speaker:
            raise DellkError(f"the speakers {spellings[label]!r} and {speaker!r} would share an id; rename one")
        key = _as_id(names[-1] if layout == "librispeech" else "-".join([speaker, *names]))
        if key in clips:
            raise DellkError(f"{clips[key].source} and {path} would share the id {key}; remove or rename one")
        clips[key] = Utterance(key, str(path), label, f"{label}-{_as_id(take_name(session))}")
    sexes = _listed_sexes(f"{root}/spk2gender", spellings) if layout == "folders" else _corpus_sexes(root, layout)
    lacking = [speaker for speaker in spellings if speaker not in sexes]
    if sexes and lacking:
        log.warning("no sex is given for %s, so parts that hold them get no spk2gender", some(lacking, 20))
    return [replace(clip, sex=sexes.get(clip.speaker)) for clip in clips.values()]


def warn_of_subsets(root: str, clips: Sequence[Utterance]) -> None:
    """If the folders that were taken for speakers look like a corpus or its subsets."""
    paths = (_below(root, Path(clip.source)) for clip in clips)
    subfolders = {names[:2] for names in paths if len(names) > 2}
    too_few = len({clip.speaker for clip in clips}) < MIN_SPEAKERS
    for name, count in Counter(name for name, _ in sorted(subfolders)).most_common():
        if too_few or _SUBSET.fullmatch(name):
            folder = os.path.join(root, name)
            log.warning(
                f"{folder} was taken for one speaker, but holds {count} folder(s) of audio; "
                f"if the speakers lie in there, give {folder} in place of {root}, or use --layout or --pattern"
            )
            break


def _below(root: str, path: Path) -> tuple[str, ...]:
    return path.parts[len(Path(os.path.abspath(root)).parts) :]


def _as_id(name: str) -> str:
    name = os.fsencode(name).decode(errors="backslashreplace")  # as of a name in Latin-1
    return re.sub(r"""[\s,;"'#:|\\\[\]]+""", "_", name.replace("/", "-"))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise DellkError(f"--pattern is not a regular expression: {error}") from None
    names = sorted(expression.groupindex) or expression.groups
    if names not in (1, ["speaker"], ["session", "speaker"]):
        raise DellkError(
            "--pattern needs one group around the speaker, as in '^([^_]+)_', "
            "or (?P<speaker>...) and maybe (?P<session>...)"
        )
    return expression


def _by_pattern(expression: re.Pattern[str], name: str, path: Path) -> tuple[str, str]:
    """The speaker and the session."""
    match = expression.search(name)
    speaker = match and match.groupdict().get("speaker", match[1])
    if not (match and speaker):
        raise DellkError(f"--pattern finds no speaker in {name!r}; change it, or move {path} away")
    return speaker, match.groupdict().get("session") or name


def _listed_sexes(path: str, speakers: Collection[str]) -> dict[str, str]:
    """Its names are those of folders, spaces and all. Their case and punctuation count only where two would clash."""
    if not ledger.is_file(path):
        return {}

    def loosely(name: str) -> str:
        return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())

    alike = grouped((loosely(speaker), speaker) for speaker in speakers)
    sexes: dict[str, str] = {}
    unused = []
    for number, line in read_lines(path):
        row = re.fullmatch(r'"?(.*?)"?[\s,;]+"?(\w+)"?[,;]*', line[:4096])
        name, word = row.groups() if row else ("", "")
        fitting = [_as_id(name)] if _as_id(name) in speakers else alike.get(loosely(name), [])
        sex = SEXES.get(word.lower())
        if not sex or len(fitting) != 1:
            unused.append(f"line {number} ({line[:60]})")
        elif sexes.setdefault(fitting[0], sex) != sex:
            raise DellkError(f"{path}, line {number}: {fitting[0]} has another sex further up; keep one line")
    if unused:
        log.warning("%s: these lines do not give one of the speakers and m or f: %s", path, some(unused, 20))
    return sexes


def _corpus_sexes(root: str, layout: str) -> dict[str, str]:
    """From SPEAKERS.TXT or vox*_meta.csv, in the folder or the one above."""
    sexes: dict[str, str] = {}
    for folder in (Path(root), Path(root).resolve().parent):
        for table in sorted(folder.glob("SPEAKERS.TXT" if layout == "librispeech" else "vox*_meta.csv")):
            for _, line in read_lines(str(table)):
                speaker, *cells = re.split(r"\s*[|,\t]\s*", line)
                for cell in cells[:2]:
                    if cell.lower() in ("m", "f"):
                        sexes[speaker] = cell.lower()
    return sexes


class SphereFiles:
    """NIST segments by name, wherever they lie under the audio folders."""

    def __init__(self, roots: Sequence[str]) -> None:
        paths = {path.resolve(): path for root in roots for path in audio_files(root)}  # the folders may overlap
        self._paths = grouped((path.stem.lower(), portable_path(str(path))) for path in paths.values())

    def clip(self, name: str, speaker: str | None = None, sex: str | None = None) -> Utterance:
        """`name` is segment[.sph][:A|:B]. A side picks a channel."""
        match = re.fullmatch(r"(?:.*/)?(.*?)(?:\.sph)?(?::([AB]))?", name, re.IGNORECASE)
        assert match
        segment, side = match[1], (match[2] or "").upper()
        if segment.lower() not in self._paths:
            raise DellkError(f"the segment {segment} has no audio file; add its folder with --audio")
        key = f"{segment}_{side}" if side else segment
        channel = "AB".index(side) if side else None
        path, *others = self._paths[segment.lower()]
        if others:
            raise DellkError(f"the segment {segment} has several files, {some([path, *others])}; keep one in --audio")
        return Utterance(key, path, speaker or key, key, sex, channel=channel)
