"""choose-systems."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import DellkError, naming
from dellk.io.lists.config import read_config
from dellk.io.lists.trial_files import read_key
from dellk.io.store.atomic import write_text
from dellk.io.store.container import open_container
from dellk.io.store.lineage import NORMALISATION, Lineage
from dellk.io.store.references import FileRef
from dellk.io.store.trained import save_calibration
from dellk.scoring.curve import require_both_classes
from dellk.scoring.normalise import norm_name
from dellk.settings.choice import ChoiceSettings
from dellk.settings.scoring import CohortSettings
from dellk.training.choice import Candidate, choose_fusion, cost, finalists
from dellk.training.choices_text import choices_text
from dellk.training.tryouts import BackEnd


def _choose_systems(pieces: str, sources: Sequence[str], target: str, settings: ChoiceSettings) -> None:
    _, is_target = read_key(f"{pieces}/trials")
    headers: dict[str, dict[str, Any]] = {}
    tables = {}
    for source in sources:
        with open_container(source, "tryouts") as tryouts:
            headers[Path(source).stem], tables[Path(source).stem] = tryouts.header, tryouts.arrays["scores"]
            if tryouts.arrays["scores"].shape[1:] != is_target.shape:
                raise DellkError(f"it is not of the trials in {pieces}; run try-back-ends again")
    scored = ~np.isnan(sum(table[0] for table in tables.values()))
    with naming(f"{pieces}/trials"):
        require_both_classes(is_target := is_target[scored])
    candidates = []
    for name, header in headers.items():
        for stored, scores in zip(header["back_ends"], tables[name][:, scored], strict=True):
            back_end = BackEnd(**stored)
            size = back_end.stored_bytes(header["dim"], header["cohort"]) + header["extractor_bytes"]
            candidates.append(
                Candidate(name, back_end, scores, cost(scores, is_target), size, str(header["extractor"]))
            )
    best = finalists(candidates, is_target)
    groups = {"best": best, "discrete": [one for one in best if one.kind == "codebooks"]}
    systems = {
        name: choose_fusion(group, is_target, 1e6 * settings.most_megabytes) for name, group in groups.items() if group
    }
    for name, (members, fusion) in systems.items():
        save_calibration(f"{target}/{name}.calibration", fusion, [_lineage(one, headers) for one in members])
        write_text(f"{target}/{name}.members", _members(members, sources, headers, target))
    write_text(
        f"{target}/systems",
        "".join(f"{name} {' '.join(one.name for one in members)}\n" for name, (members, _) in systems.items()),
    )
    chosen = dict.fromkeys(one for members, _ in systems.values() for one in members)
    write_text(f"{target}/back_ends", "".join(map(_line, chosen)))
    facts = {one.name: int(one.value) for one in read_config(f"{pieces}/facts.conf")}
    keeps_channel = {
        name: header["lineage"].get("feature finishing", {}).get("cmvn") for name, header in headers.items()
    }
    write_text(f"{target}/choices.txt", choices_text(facts, candidates, systems, is_target, keeps_channel))


def _members(members: list[Candidate], sources: Sequence[str], headers: dict[str, dict[str, Any]], target: str) -> str:
    """For calibrate-folds: each one's back end, and the vectors that it is trained on."""
    folders = {Path(source).stem: str(Path(source).resolve().parent) for source in sources}
    listed = []
    for one in members:
        tables = [FileRef.from_json(table, folders[one.extractor]) for table in headers[one.extractor]["tables"]]
        used = [table.to_json(str(Path(target).resolve())) for table in tables[: None if one.back_end.copies else 1]]
        listed.append({"back_end": asdict(one.back_end), "tables": used})
    return json.dumps(listed, indent=1) + "\n"


def _line(one: Candidate) -> str:
    back_end = one.back_end
    return f"{one.name} {one.extractor} {back_end.scorer} {back_end.size} {int(back_end.copies)} {back_end.norm_top}\n"


def _lineage(one: Candidate, headers: dict[str, dict[str, Any]]) -> Lineage:
    """What the folds share with the system that will be trained on all speakers."""
    top = one.back_end.norm_top
    shared = {topic: value for topic, value in headers[one.extractor]["lineage"].items() if topic != "transform"}
    return shared | {
        "scorer": one.back_end.scorer,
        NORMALISATION: norm_name(True, True, CohortSettings(top=top)) if top else "none",
    }


@command("choose-systems", example="dellk choose-systems exp/pieces mel.tryouts linear.tryouts exp/choice")
@arguments("PIECES", "TRYOUTS...", "DIR>")
def choose_systems(pieces: str, tryouts: tuple[str, ...], output: str, settings: ChoiceSettings) -> None:
    """DIR/choices.txt says what was chosen and why. The other files are for recipes/best."""
    _choose_systems(pieces, tryouts, output, settings)
