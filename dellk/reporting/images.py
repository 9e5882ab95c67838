"""Plots as the bytes of image files, the same on every run."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from dellk.errors import DellkError
from dellk.reporting.plots import draw_det
from dellk.reporting.results import System
from dellk.reporting.trial_table import TrialTable

# Text stays text, and no date or random id goes into a file.
_STYLE: Any = {
    "svg.hashsalt": "dellk",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
}
_METADATA = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def image_format(path: str) -> str:
    extension = path.rpartition(".")[2].lower()
    if extension not in _METADATA:
        raise DellkError(f"cannot tell the plot's format from {path}; end it in .png, .svg or .pdf")
    return extension


@mpl.rc_context(_STYLE)
def det_image(systems: list[System], file_format: str, embed_font: bool = True) -> bytes:
    figure = Figure(figsize=(3.6, 3.6))
    curves = {system.name: system.trials.curve() for system in systems}
    eers = [system.figures["eer"] for system in systems]
    draw_det(curves, eers, figure.add_axes((0, 0, 1, 1)))
    image = _rendered(figure, file_format, bbox_inches="tight")
    return _with_font(image) if embed_font and file_format == "svg" else image


@mpl.rc_context(_STYLE)
def small_svg(plot: Callable[..., object], trials: TrialTable, **options: Any) -> bytes:
    """The margins are fixed, because fitting them would draw the plot twice."""
    figure = Figure(figsize=(3.6, 2.4))
    plot(trials.scores, trials.is_target, figure.add_axes((0.16, 0.18, 0.81, 0.79)), **options)
    return _rendered(figure, "svg")


def _rendered(figure: Figure, file_format: str, **options: Any) -> bytes:
    with io.BytesIO() as buffer, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(buffer, format=file_format, dpi=170, metadata=_METADATA[file_format], **options)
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
