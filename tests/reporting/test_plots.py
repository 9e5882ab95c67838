import base64
import io
import itertools
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.stats import norm

from dellk import api
from dellk.errors import DellkError
from dellk.reporting import images
from dellk.scoring.curve import bayes_errors
from support import dellk, write


def scored(random, gaps):
    write("key", "".join(f"m t{i} {'target' if i % 2 else 'nontarget'}\n" for i in range(400)))
    lines = ("".join(f"m t{i} {gap * (i % 2) + random.standard_normal()}\n" for i in range(400)) for gap in gaps)
    return [write(f"s{number}.txt", text) for number, text in enumerate(lines)]


@pytest.mark.parametrize("gaps", [[20], [5], [3], [1.5], [0], [-9], [20, 1.6], [20, 0, 1, 2, 3, 4, 5, 6]])
def test_ticks_never_collide_and_curves_differ_without_colour(random, gaps, monkeypatch):
    def inspect(figure, _, **options):
        (axes,), renderer = figure.axes, FigureCanvasAgg(figure).get_renderer()
        for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
            boxes = [label.get_window_extent(renderer).padded(1) for label in labels]
            assert len(boxes) >= 5 and not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))
        styles = {(str(line._unscaled_dash_pattern), line.get_marker()) for line in axes.lines[: len(gaps)]}
        return b"%d" % len(styles)

    monkeypatch.setattr(images, "_rendered", inspect)
    dellk("eval", "--det", "det.png", *scored(random, gaps), "key")
    assert int(Path("det.png").read_text()) == len(gaps)


def test_fonts_are_embedded_and_text_is_text(random):
    files = scored(random, [2])
    for target in ("det.pdf", "det.svg", "again.svg"):
        dellk("eval", "--det", target, *files, "key")
    pdf, svg = Path("det.pdf").read_bytes(), Path("det.svg").read_text()
    assert b"/FontFile2" in pdf and b"/ToUnicode" in pdf and b"/Type3" not in pdf
    texts = [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]
    font = TTFont(io.BytesIO(base64.b64decode(re.search(r"font/ttf;base64,([^)]*)", svg)[1])))
    assert "Miss probability (%)" in texts and set(map(ord, "".join(texts))) <= font.getBestCmap().keys()
    assert svg == Path("again.svg").read_text()


def test_bayes_errors_of_gaussian_ratios(random):
    """Ratios with means of +-2 and a variance of 4 are calibrated, and their costs are known."""
    is_target, odds = np.arange(200_000) % 2 == 0, np.array([-2.0, 0, 1])
    llrs = np.where(is_target, 2, -2) + 2 * random.standard_normal(len(is_target))
    expected = (np.exp(odds) * norm.cdf(-odds, 2, 2) + norm.sf(-odds, -2, 2)) / np.minimum(np.exp(odds), 1)
    for found in bayes_errors(llrs, is_target, odds):
        assert found == pytest.approx(expected, abs=0.01)
    actual, lowest = bayes_errors(llrs + 3, is_target, odds)
    assert lowest == pytest.approx(expected, abs=0.01) and all(actual > lowest + 0.1)


def test_plots_take_arrays_and_draw_on_given_axes(random):
    is_target = np.arange(200_000) % 2 == 0
    llrs = np.where(is_target, 2, -2) + 2 * random.standard_normal(len(is_target))
    det, histograms, calibration = Figure().subplots(1, 3)
    assert api.plot_det({"_a $x^$": llrs, "b": list(-llrs)}, is_target.astype(int), det) is det
    assert [text.get_text()[:16] for text in det.get_legend().get_texts()] == ["_a $x^$ (EER 15.", "b (EER 84.16%)"]
    false_alarm, miss = det.lines[0].get_data()
    middle = np.abs(miss - false_alarm) < 2
    assert (miss + false_alarm)[middle] == pytest.approx(-2, abs=0.05)  # Gaussian scores give a straight DET curve
    for bars, mean in zip(api.plot_histograms(llrs, is_target, histograms).patches, (-2, 2), strict=True):
        heights, edges, _ = bars.get_data()
        assert (heights.sum(), heights @ (edges[1:] + edges[:-1]) / 200) == pytest.approx((100, mean), abs=0.05)
    stated, observed = api.plot_calibration(llrs + 3, is_target, calibration).lines[0].get_data()
    assert (stated - observed)[np.abs(observed) < 4] == pytest.approx(3, abs=0.2)
    det.figure.savefig("all.png")


@pytest.mark.parametrize("labels", [["same", "other"], [1, -1], [True]])
def test_labels_that_are_not_truth_values_are_refused(labels):
    with pytest.raises(DellkError, match="label"):
        api.plot_det([1.0, 0.0], labels)
