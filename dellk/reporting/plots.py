"""DET curves, score histograms and calibration plots, drawn from arrays on Matplotlib axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from dellk.scoring.curve import ErrorCurve, Labels, bayes_errors, bayes_threshold, check_trials, equal_error_threshold
from dellk.settings.scoring import CostSettings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Percentages, in the order in which they get a place on an axis.
_TICKS = (1, 10, 0.1, 0.01, 0.001, 40, 5, 20, 2, 80, 0.5, 60, 95, 0.2, 90, 0.05, 0.02, 99, 0.005, 0.002)
_DIGITS_PER_AXIS = 45
# Their counts share no factor, so each curve differs from the others in several ways, even in grey.
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#aa4499", "#997700")
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.3)), (0, (6, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
_MARKERS = "os^Dvx+"
_MARKER_STEP = 0.25  # along a curve, as a fraction of the frame's diagonal
_BLUE, _ORANGE = _COLOURS[1:3]


def plot_det(scores: np.ndarray | Mapping[str, np.ndarray], is_target: Labels, axes: Axes | None = None) -> Axes:
    """The DET curve of one system's scores, or of several systems' by name, on the same trials."""
    systems = scores if isinstance(scores, Mapping) else {"scores": scores}
    curves = {name: ErrorCurve.from_scores(values, is_target) for name, values in systems.items()}
    return draw_det(curves, [100 * curve.eer() for curve in curves.values()], axes or _new_axes())


def draw_det(curves: Mapping[str, ErrorCurve], eers: list[float], axes: Axes) -> Axes:
    """`eers` (%) are those that the legend states."""
    lowest = next((limit for limit in (1, 0.1, 0.01) if min(eers) >= 10 * limit), 0.001)
    highest = next((limit for limit in (40, 80) if max(eers) < limit / 2), 99)
    ends = ndtri([lowest / 100, highest / 100])
    lines = []
    for index, curve in enumerate(curves.values()):
        # Rates of 0 and 1 lie just outside the frame.
        points = ndtri([curve.false_alarm, curve.miss]).clip(ends[0] - 1, ends[1] + 1)
        # Points that print could not tell from their neighbours are left out.
        cells = np.round(points * 1000 / np.ptp(ends))
        lines += axes.plot(
            *points[:, np.diff(cells, prepend=np.inf).any(axis=0)],
            color=_COLOURS[index % 6],
            linestyle=_DASHES[index % 5],
            linewidth=1.1,
            marker=_MARKERS[index % 7],
            markevery=(index * 0.095 % _MARKER_STEP, _MARKER_STEP),  # each curve's at other places
            markersize=4.5,
            markerfacecolor="white",
        )
    axes.plot(ends, ends, color="0.7", linewidth=0.6, zorder=0)
    places, labels = zip(*_det_ticks(*ends), strict=True)
    axes.set_xticks(places, labels)
    axes.set_yticks(places, labels)
    axes.set(xlim=ends, ylim=ends, xlabel="False alarm probability (%)", ylabel="Miss probability (%)", aspect="equal")
    axes.grid(color="0.88", linewidth=0.5)
    # The legend stands below the axes, where it hides no curve.
    names = [f"{name} (EER {eer:.2f}%)" for name, eer in zip(curves, eers, strict=True)]
    legend = axes.legend(
        lines,
        names,
        ncols=2 if max(map(len, names)) <= 24 else 1,
        loc="upper center",
        bbox_to_anchor=(0.46, -0.13),
        frameon=False,
        fontsize=8,
        handlelength=3.2,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return axes


def _det_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """The places and labels of as many round percentages as have room."""
    digit = (high - low) / _DIGITS_PER_AXIS
    ticks: list[tuple[float, str]] = []
    for tick in _TICKS:
        place, label = ndtri(tick / 100), str(tick)
        gaps = [abs(place - other) / digit - len(label + other_label) / 2 for other, other_label in ticks]  # in digits
        if low <= place <= high and min(gaps, default=1) >= 1:
            ticks.append((place, label))
    return sorted(ticks)


def plot_histograms(scores: np.ndarray, is_target: Labels, axes: Axes | None = None) -> Axes:
    """The target and the nontarget scores, each as a percentage of its class, and the threshold of the EER."""
    threshold = equal_error_threshold(scores, is_target)
    axes = axes or _new_axes()
    # A few wild scores would squeeze all others into one bar, so they go into the outermost bars.
    ends = np.concatenate([np.quantile(scores[chosen], [0.001, 0.999]) for chosen in (is_target, ~is_target)])
    edges = np.histogram_bin_edges(ends, 60)
    for label, chosen, colour in (("nontarget", ~is_target, _BLUE), ("target", is_target, _ORANGE)):
        counts, _ = np.histogram(scores[chosen].clip(edges[0], edges[-1]), edges)
        axes.stairs(100 * counts / chosen.sum(), edges, fill=True, alpha=0.55, label=label, color=colour)
    axes.axvline(threshold, 0, 0.85, color="black", linestyle=":", label="EER")
    axes.set(xlabel="score", ylabel="% of the class", ylim=(0, 1.2 * axes.get_ylim()[1]))
    return _with_legend_on_top(axes)


def plot_calibration(llrs: np.ndarray, is_target: Labels, axes: Axes | None = None) -> Axes:
    """The log-likelihood ratio that the labels bear out, against the stated one, in bins with enough trials."""
    check_trials(llrs, is_target)
    axes = axes or _new_axes()
    edges = np.linspace(-12, 12, 25)
    targets, _ = np.histogram(llrs[is_target], edges)
    nontargets, _ = np.histogram(llrs[~is_target], edges)
    sums, _ = np.histogram(llrs, edges, weights=llrs)
    enough = np.minimum(targets, nontargets) >= 3
    targets, nontargets = targets[enough], nontargets[enough]
    stated = sums[enough] / (targets + nontargets)
    observed = np.log(targets / is_target.sum()) - np.log(nontargets / (~is_target).sum())
    errors = 2 * np.sqrt(1 / targets + 1 / nontargets)
    reach = np.abs([4, *stated, *observed]).max() + 1
    axes.errorbar(stated, observed, errors, color=_ORANGE, marker="o", markersize=3, linewidth=1, label="observed")
    ends = -reach, reach
    axes.plot(ends, ends, color="black", linestyle="--", linewidth=1, label="calibrated")
    axes.set(xlabel="stated LLR", ylabel="observed LLR", xlim=ends, ylim=ends)
    axes.legend(loc="upper left", frameon=False)
    return axes


def plot_bayes_error(
    llrs: np.ndarray, is_target: Labels, axes: Axes | None = None, costs: CostSettings | None = None
) -> Axes:
    """The normalised cost of Bayes decisions at each prior, beside the lowest cost that any threshold gives."""
    axes = axes or _new_axes()
    marks = [-bayes_threshold(point) for point in (costs or CostSettings()).operating_points]
    log_odds = np.linspace(min(-6, *marks) - 1, max(3, *marks) + 1, 221)
    actual, lowest = bayes_errors(llrs, is_target, log_odds)
    axes.plot(log_odds, actual, color=_ORANGE, label="actual")
    axes.plot(log_odds, lowest, color="black", linestyle="--", linewidth=1, label="lowest")
    axes.vlines(marks, 0, 1.1, color="0.5", linestyle=":", linewidth=1, label="operating point")
    axes.set(xlabel="prior log odds, with the costs", ylabel="normalised DCF", xlim=log_odds[[0, -1]], ylim=(0, 1.3))
    return _with_legend_on_top(axes)


def _with_legend_on_top(axes: Axes) -> Axes:
    axes.legend(loc="upper center", ncols=3, frameon=False, handlelength=1.2, columnspacing=1, borderaxespad=0.1)
    return axes


def _new_axes() -> Axes:
    """Through pyplot, so that a notebook shows the figure."""
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()
