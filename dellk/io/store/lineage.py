"""What a file descends from, by topic: front end, UBM, kernel and so on. Files that disagree on a topic are refused."""

import json
import re
from dataclasses import asdict
from typing import Any

from dellk.errors import DellkError
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Settings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings

Lineage = dict[str, Any]  # things that must agree wherever two inputs both name them
NORMALISATION = "score normalisation"
FRONT_END_TOPICS: dict[type[Settings], str] = {
    MfccSettings: "front end",
    VadSettings: "VAD",
    FinishSettings: "feature finishing",
}
_IDENTITY = re.compile(r"([0-9a-f]{16})(\+[0-9a-f]+)?")


def completed(lineage: Lineage) -> Lineage:
    """A stored lineage, with the defaults of any front-end settings that were added after it was written."""
    return lineage | {
        topic: asdict(kind()) | lineage[topic] for kind, topic in FRONT_END_TOPICS.items() if topic in lineage
    }


def front_end_settings(name: str, lineage: Lineage) -> list[Any]:
    """The settings of extract-mfcc, in the order that `FrontEnd` takes them."""
    if not lineage.keys() >= set(FRONT_END_TOPICS.values()) or "finish-feats setting" in lineage:
        raise DellkError(f"{name} does not say how to make its features; train it on a file from extract-mfcc alone")
    return [kind.from_stored(lineage[topic]) for kind, topic in FRONT_END_TOPICS.items()]


def common_lineage(*sources: tuple[str, Lineage]) -> Lineage:
    """All the lineages in one, given as (file name, lineage). They must agree."""
    merged: Lineage = {}
    origin: dict[str, str] = {}
    for name, lineage in sources:
        for topic, value in completed(lineage).items():
            earlier = merged.setdefault(topic, value)
            if earlier != value and not _agree(earlier, value):
                raise DellkError(
                    f"{origin[topic]} and {name} do not belong together: the {topic} differs "
                    f"({_difference(earlier, value)}); make both with the same {topic}"
                )
            origin.setdefault(topic, name)
    return merged


def stored_fusion(stored: dict[str, Any]) -> Fusion:
    """Files before version 3 have no quality measures."""
    return Fusion(stored["weights"], stored["offset"], stored.get("quality", {}))


def flattened(outer: Fusion, parts: list[Fusion]) -> Fusion:
    """The one fusion of all subsystems that equals `outer` applied to the results of `parts`."""
    weights, offset, quality = [], outer.offset, dict(outer.quality)
    for scale, part in zip(outer.weights, parts, strict=True):
        weights += [scale * weight for weight in part.weights]
        offset += scale * part.offset
        for name, (weight, *limits) in part.quality.items():
            so_far, *known_limits = quality.get(name, [0.0, *limits])
            if known_limits != limits:
                raise DellkError(
                    f"two of the calibrations use the quality measure {name} over different ranges, so they cannot be "
                    "combined; train one calibration on the uncalibrated scores"
                )
            quality[name] = [so_far + scale * weight, *limits]
    return Fusion(weights, offset, quality)


def fused_lineage(fusion: Fusion, systems: list[Lineage]) -> Lineage:
    """A part that is itself fused is opened up, so that the lineage lists subsystems."""
    parts = [lineage.get("fusion", {"weights": [1.0], "offset": 0.0, "systems": [lineage]}) for lineage in systems]
    whole = flattened(fusion, [stored_fusion(part) for part in parts])
    subsystems = [subsystem for part in parts for subsystem in part["systems"]]
    quality = {"quality": whole.quality} if whole.quality else {}
    return {"fusion": {"weights": whole.weights, "offset": whole.offset, "systems": subsystems} | quality}


def require_same_system(name: str, lineage: Lineage, other_name: str, other: Lineage) -> None:
    """Of two sets of scores, as far as both lineages tell. Held-out folds leave out what they train differently."""
    if not (lineage and other):
        return
    first, second = (fused_lineage(Fusion([1.0]), [side])["fusion"] for side in (lineage, other))
    if stored_fusion(first) != stored_fusion(second):
        raise DellkError(f"{name} and {other_name} do not belong together: they fuse different systems or weights")
    for left, right in zip(first["systems"], second["systems"], strict=True):
        if left and right and any((topic in left) != (topic in right) for topic in ("kernel", "extractor", "network")):
            raise DellkError(f"{name} and {other_name} do not belong together: their extractors differ")
        common_lineage((name, left), (other_name, right))


def _agree(*values: Any) -> bool:
    """Two identities of stages, `ENDS+WHOLE`, agree in WHOLE. One from format version 2 has only ENDS."""
    left, right = (json.dumps(value, sort_keys=True) for value in values)
    if _IDENTITY.sub("*", left) != _IDENTITY.sub("*", right):
        return False
    identities = zip(_IDENTITY.findall(left), _IDENTITY.findall(right), strict=False)
    return all(
        whole == other_whole if whole and other_whole else ends == other_ends
        for (ends, whole), (other_ends, other_whole) in identities
    )


def _difference(left: Any, right: Any) -> str:
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return f"{left} against {right}"
    names = [name for name in left | right if left.get(name) != right.get(name)]
    return ", ".join(f"{name} {left.get(name)} against {right.get(name)}" for name in names)
