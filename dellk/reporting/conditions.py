"""The conditions that split a key's trials: its further columns, and the sex of each model."""

import os
import re
from collections.abc import Sequence

import numpy as np

from dellk.errors import DellkError, some
from dellk.io.lists.data_dir import has_file, read_sexes
from dellk.io.lists.text import read_rows
from dellk.reporting.joined import looked_up
from dellk.scoring.metrics import linked_speakers
from dellk.scoring.trials import Column, Trials

_MAX_VALUES = 200


def key_conditions(key: Trials, is_target: np.ndarray, by: Sequence[str], spk2gender: str | None) -> dict[str, Column]:
    available = dict(key.conditions)
    if spk2gender:
        names, codes = np.unique(_model_sexes(key, is_target, spk2gender), return_inverse=True)
        available["sex"] = Column(names.tolist(), codes[key.models.codes])
        by = [*by, "sex"]
    for name in by:
        if name not in available:
            known = ", ".join(available) or "none (--spk2gender gives sex)"
            raise DellkError(f"{key.source} has no column {name}; its condition columns are: {known}")
        if len(available[name].names) > _MAX_VALUES:
            raise DellkError(f"the column {name} has more than {_MAX_VALUES} values; choose a coarser one")
    return {name: available[name] for name in by}


def _model_sexes(key: Trials, is_target: np.ndarray, spk2gender: str) -> list[str]:
    """A model whose id does not tell its sex has that of the tests in its target trials."""
    sexes = read_sexes(spk2gender)
    by_id = {}
    folder = os.path.dirname(spk2gender)
    if has_file(folder, "utt2spk"):
        labels = (row.fields for row in read_rows(os.path.join(folder, "utt2spk"), "UTT SPEAKER"))
        by_id = {utterance: sexes.get(speaker, "") for utterance, speaker in labels}
    by_id |= sexes

    def look_up(names: list[str]) -> list[str]:
        listed = zip(names, looked_up(names, by_id), strict=True)
        return [_by_prefix(name, sexes) if sex is None else sex for name, sex in listed]

    found = look_up(key.models.names)
    if not all(found):
        of_model, of_test = linked_speakers(key.models, key.tests, is_target)
        linked = {speaker: sex for speaker, sex in zip(of_test, look_up(key.tests.names), strict=True) if sex}
        found = [sex or linked.get(speaker, "") for speaker, sex in zip(of_model, found, strict=True)]
    if unknown := [name for name, sex in zip(key.models.names, found, strict=True) if not sex]:
        raise DellkError(
            f"{spk2gender} gives no sex for {len(unknown)} of the {len(found)} models: {some(unknown)}; list the "
            "models in it, or list their speakers and keep the utt2spk in the same folder"
        )
    return found


def _by_prefix(name: str, sexes: dict[str, str]) -> str:
    """Kaldi's and VoxCeleb's utterance ids start with their speaker's. The longest such start counts."""
    starts = [name[: mark.start()] for mark in re.finditer(r"[-_/]", name)]
    return next((sexes[start] for start in reversed(starts) if start in sexes), "")
