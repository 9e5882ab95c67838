"""DET curves and score histograms."""

import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from dellk.errors import DellkError
from dellk.reporting.results import System
from dellk.scoring.curve import ErrorCurve

FORMATS = ("png", "svg", "pdf")

_TICKS = np.array([0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])
# Names are text, never maths; and no date or random id goes into a file.
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "dellk"}
_METADATA = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def plot_format(path: str) -> str:
    if (extension := path.rpartition(".")[2].lower()) not in FORMATS:
        raise DellkError(f"cannot tell the plot's format from {path}; end it in .png, .svg or .pdf")
    return extension


@mpl.rc_context(_STYLE)
def det_plot(systems: list[System], file_format: str) -> bytes:
    figure = Figure(figsize=(5.6, 5.6), layout="constrained")
    axes = figure.subplots()
    lines = []
    for index, system in enumerate(systems):
        curve = ErrorCurve.from_scores(system.scores, system.is_target)
        points = ndtri(np.clip([curve.false_alarm, curve.miss], 1e-8, 1 - 1e-8))
        lines += axes.plot(*points, linewidth=1.4, linestyle=("-", "--", ":")[index // 10 % 3])
    eers = [system.figures["eer"] for system in systems]
    lowest = 0.1 if min(eers) > 0.5 else 0.001
    ticks = _TICKS[(lowest <= _TICKS) & ((40 if max(eers) < 25 else 95) >= _TICKS)]
    places, labels = ndtri(ticks / 100), [f"{tick:g}" for tick in ticks]
    axes.plot(places[[0, -1]], places[[0, -1]], color="0.7", linewidth=0.8, zorder=0)
    axes.set_xticks(places, labels)
    axes.set_yticks(places, labels)
    axes.set(xlim=places[[0, -1]], ylim=places[[0, -1]], aspect="equal")
    axes.set(xlabel="False alarm probability (%)", ylabel="Miss probability (%)")
    axes.grid(color="0.9")
    legend = axes.legend(lines, ["x"] * len(lines), loc="upper right")
    for text, system, eer in zip(legend.get_texts(), systems, eers, strict=True):
        text.set_text(f"{system.name} (EER {eer:.2f}%)")  # set afterwards, or a leading underscore would hide it
    return _rendered(figure, file_format)


@mpl.rc_context(_STYLE)
def histogram(system: System, file_format: str) -> bytes:
    figure = Figure(figsize=(4.2, 2.6), layout="constrained")
    axes = figure.subplots()
    edges = np.histogram_bin_edges(system.scores[np.isfinite(system.scores)], 60)
    for label, chosen in (("nontarget", ~system.is_target), ("target", system.is_target)):
        counts = np.histogram(system.scores[chosen], edges)[0]
        axes.stairs(counts / chosen.sum(), edges, fill=True, alpha=0.55, label=label)
    axes.set(title=system.name, xlabel="score", ylabel="share of trials")
    axes.legend(frameon=False)
    return _rendered(figure, file_format)


def _rendered(figure: Figure, file_format: str) -> bytes:
    with io.BytesIO() as buffer, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(buffer, format=file_format, dpi=130, metadata=_METADATA[file_format])
        return buffer.getvalue()
