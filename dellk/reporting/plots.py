"""DET curves, score histograms and calibration plots."""

import base64
import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit, ndtri

from dellk.errors import DellkError
from dellk.reporting.results import System
from dellk.scoring.curve import ErrorCurve, bayes_threshold
from dellk.settings.scoring import CostSettings

FORMATS = ("png", "svg", "pdf")

# Percentages, in the order in which they get a place on an axis.
_TICKS = (1, 10, 0.1, 0.01, 0.001, 40, 5, 20, 2, 80, 0.5, 60, 95, 0.2, 90, 0.05, 0.02, 99, 0.005, 0.002)
_DET_INCHES, _FONT_POINTS = 3.6, 9
_DIGIT_INCHES = 0.64 * _FONT_POINTS / 72
# Their counts share no factor, so each curve differs from the others in several ways, even in grey.
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#aa4499", "#997700")
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.3)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
_MARKERS = "os^Dvx+"
# Names are text, never maths; text stays text; and no date or random id goes into a file.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "dellk",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": _FONT_POINTS,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
}
_METADATA = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def plot_format(path: str) -> str:
    if (extension := path.rpartition(".")[2].lower()) not in FORMATS:
        raise DellkError(f"cannot tell the plot's format from {path}; end it in .png, .svg or .pdf")
    return extension


@mpl.rc_context(_STYLE)
def det_plot(systems: list[System], file_format: str, embed_font: bool = True) -> bytes:
    figure = Figure(figsize=(_DET_INCHES, _DET_INCHES))
    axes = figure.add_axes((0, 0, 1, 1))
    eers = [system.figures["eer"] for system in systems]
    lowest = float(np.clip(10 ** np.floor(np.log10(max(min(eers), 0.01) / 10)), 0.001, 1))
    highest = next((limit for limit in (40, 80) if max(eers) < limit / 2), 99)
    ends = ndtri(np.array([lowest, highest]) / 100)
    for index, system in enumerate(systems):
        style: Any = {"color": _COLOURS[index % 6], "linestyle": _DASHES[index % 5], "marker": _MARKERS[index % 7]}
        points = _det_points(system, ends)
        # Markers stand at even steps along the curve, and each curve's at other places than its neighbour's.
        steps = (np.arange(-4, 4) + (index * 0.38) % 1) * np.ptp(ends) / 4
        marked = np.unique(np.searchsorted(points[1] - points[0], steps).clip(max=points.shape[1] - 1))
        axes.plot(*points, linewidth=1.1, markevery=marked, markersize=4.5, markerfacecolor="white", **style)
    ticks = det_ticks(lowest, highest)
    places, labels = ndtri(np.array(ticks) / 100), [f"{tick:g}" for tick in ticks]
    axes.set_xticks(places, labels)
    axes.set_yticks(places, labels)
    axes.set(xlim=ends, ylim=ends, xlabel="False alarm probability (%)", ylabel="Miss probability (%)")
    axes.grid(color="0.88", linewidth=0.5)
    names = [f"{system.name} (EER {eer:.2f}%)" for system, eer in zip(systems, eers, strict=True)]
    _legend_below(axes, names, -0.13)
    axes.plot(ends, ends, color="0.7", linewidth=0.6, zorder=0)
    picture = _rendered(figure, file_format)
    return _with_font(picture) if embed_font and file_format == "svg" else picture


def det_ticks(lowest: float, highest: float) -> list[float]:
    """As many round percentages as have room for their labels."""
    inches = _DET_INCHES / (ndtri(highest / 100) - ndtri(lowest / 100))

    def apart(one: float, other: float) -> bool:
        digits = (len(f"{one:g}") + len(f"{other:g}")) / 2 + 1
        return bool(abs(ndtri(one / 100) - ndtri(other / 100)) * inches >= digits * _DIGIT_INCHES)

    ticks: list[float] = []
    for tick in _TICKS:
        if lowest <= tick <= highest and all(apart(tick, other) for other in ticks):
            ticks.append(tick)
    return sorted(ticks)


def _det_points(system: System, ends: np.ndarray) -> np.ndarray:
    """(2, points), without those that print could not tell apart. Rates of 0 and 1 lie just outside the frame."""
    curve = ErrorCurve.from_scores(system.scores, system.is_target)
    points = ndtri([curve.false_alarm, curve.miss]).clip(ends[0] - 1, ends[1] + 1)
    cells = np.round(points * 1000 / np.ptp(ends))
    return np.asarray(points[:, np.append(True, np.diff(cells).any(axis=0))])


@mpl.rc_context(_STYLE)
def histogram(system: System, file_format: str) -> bytes:
    figure = Figure(figsize=(3.6, 2.2), layout="constrained")
    axes = figure.subplots()
    scores, is_target = system.scores[system.scored], system.is_target[system.scored]
    edges = np.histogram_bin_edges(scores, 60)
    for label, chosen in (("nontarget", ~is_target), ("target", is_target)):
        counts = np.histogram(scores[chosen], edges)[0]
        axes.stairs(counts / max(chosen.sum(), 1), edges, fill=True, alpha=0.55, label=label)
    axes.set(title=system.name, xlabel="score", ylabel="share of trials")
    axes.legend(frameon=False)
    return _rendered(figure, file_format)


@mpl.rc_context(_STYLE)
def calibration_plot(system: System, costs: CostSettings, file_format: str) -> bytes:
    """The normalised cost of Bayes decisions at each prior, beside the lowest that any threshold gives."""
    figure = Figure(figsize=(3.2, 2.2))
    axes = figure.add_axes((0, 0, 1, 1))
    marks = [-bayes_threshold(point) for point in costs.operating_points]
    log_odds = np.linspace(min(-7, min(marks) - 1), max(4, max(marks) + 1), 221)
    actual, lowest = bayes_errors(system.scores, system.is_target, log_odds)
    axes.plot(log_odds, actual, color="#d55e00")
    axes.plot(log_odds, lowest, color="black", linestyle="--", linewidth=1)
    for mark in marks:
        axes.axvline(mark, color="0.5", linestyle=":", linewidth=1)
    axes.set(title=system.name, xlabel="prior log odds, with the costs", ylabel="normalised DCF")
    axes.set(xlim=log_odds[[0, -1]], ylim=(0, 1.1))
    _legend_below(axes, ["actual", "lowest", "operating point"], -0.2)
    return _rendered(figure, file_format)


def bayes_errors(llrs: np.ndarray, is_target: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actual and the lowest normalised cost at each prior."""
    target, other = expit(log_odds), expit(-log_odds)
    miss, rejected = (
        np.searchsorted(np.sort(own), -log_odds) / len(own) for own in (llrs[is_target], llrs[~is_target])
    )
    hull = ErrorCurve.from_scores(llrs, is_target).hull
    lowest = (np.outer(target, hull.miss) + np.outer(other, hull.false_alarm)).min(axis=1)
    return (target * miss + other * (1 - rejected)) / np.minimum(target, other), lowest / np.minimum(target, other)


def _legend_below(axes: Axes, names: list[str], top: float) -> None:
    """Where it can hide no curve."""
    lines, columns = axes.lines[: len(names)], 2 if max(map(len, names)) <= 24 else 1
    layout: Any = {"ncols": columns, "handlelength": 3.2, "columnspacing": 1, "fontsize": _FONT_POINTS - 1}
    legend = axes.legend(
        lines, ["x"] * len(lines), loc="upper center", bbox_to_anchor=(0.46, top), frameon=False, **layout
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # set afterwards, or a leading underscore would hide it


def _rendered(figure: Figure, file_format: str) -> bytes:
    with io.BytesIO() as buffer, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(buffer, format=file_format, dpi=170, metadata=_METADATA[file_format], bbox_inches="tight")
        return buffer.getvalue()


def _with_font(svg: bytes) -> bytes:
    """Matplotlib embeds fonts in a PDF, but only names them in an SVG."""
    from fontTools import subset, ttLib  # type: ignore[import-untyped]
    from matplotlib.font_manager import findfont

    options = subset.Options(drop_tables=["FFTM", "MATH", "GSUB", "GPOS", "GDEF"], name_IDs=["*"], hinting=False)
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=svg.decode())
    with ttLib.TTFont(str(findfont("DejaVu Sans")), recalcTimestamp=False) as font, io.BytesIO() as buffer:
        subsetter.subset(font)
        font.save(buffer)
        source = base64.b64encode(buffer.getvalue())
    face = b"@font-face{font-family:'DejaVu Sans';src:url(data:font/ttf;base64,%s)}" % source
    return svg.replace(b"</style>", face + b"</style>", 1)
