"""What input a network was made for, from its maker and from the metadata that sherpa-onnx writes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dellk.errors import DellkError
from dellk.extractors.network.graph import Graph
from dellk.settings.network import ImportSettings, InputSettings

_MAX_BANDS = 512
_SPEAKERNET_BANDS = 64  # and frames of 20 ms; NeMo's TitaNet and ECAPA have 80 and 25 ms
_SHORT_SCALE = 32768.0
_NEMO_BANDS = InputSettings(bands_first=True, remove_dc_offset=False, low_freq=0.0, slaney=True)

# Each as in its maker's own code: WeSpeaker's bin/infer_onnx.py, 3D-Speaker's process/processor.py, NeMo's
# parts/preprocessing/features.py, SpeechBrain's lobes/features.py, and sherpa-onnx's csrc/features.h and
# speaker-embedding-extractor-*-impl.h.
_INPUTS = {
    "wespeaker": InputSettings(sample_scale=_SHORT_SCALE, window_type="hamming", cmvn="mean"),
    "3d-speaker": InputSettings(cmvn="mean"),
    "speechbrain": InputSettings(speechbrain=True, window_type="hamming", cmvn="mean"),
    "sherpa-onnx": InputSettings(snip_edges=False, high_freq=-400.0),
    "nemo": replace(_NEMO_BANDS, nemo=True, window_type="hann", cmvn="mean-var"),
    "sherpa-onnx's nemo": replace(_NEMO_BANDS, high_freq=-400.0),
    "wav2vec2": InputSettings(bands=0, cmvn="mean-var"),
    "waveform": InputSettings(bands=0),
}
_NORMALISATIONS = {"global-mean": "mean", "per_feature": "mean-var"}
_SCALES = {"0": _SHORT_SCALE, "1": 1.0}
# The setting that each key of the metadata replaces, and how its value is read.
_METADATA: dict[str, tuple[str, Callable[[str], Any]]] = {
    "sample_rate": ("sample_frequency", float),
    "window_size_ms": ("frame_length", float),
    "window_stride_ms": ("frame_shift", float),
    "window_type": ("window_type", str),
    "feat_dim": ("bands", int),
    "normalize_samples": ("sample_scale", _SCALES.__getitem__),
    "feature_normalize_type": ("cmvn", _NORMALISATIONS.__getitem__),
}


def maker_of(graph: Graph, asked: str) -> str:
    metadata, shape = graph.metadata, graph.input_shape
    stated = metadata.get("framework", "").lower()
    for_sherpa = {"sample_rate", "normalize_samples"} <= metadata.keys() and not _takes_waveform(shape)
    if asked == "sherpa-onnx":
        if stated == "nemo":
            return "sherpa-onnx's nemo"
        if not for_sherpa:
            raise DellkError("the file lacks sherpa-onnx's metadata; give the --maker who trained the network")
        return asked
    # NeMo's own exports have no metadata, but no other maker's have these inputs.
    if not stated and graph.lengths and len(shape) == 3 and not _takes_waveform(shape):
        _, rows, columns = shape
        if (rows and not columns) or graph.input.name == "audio_signal":
            stated = "nemo"
    if stated in _INPUTS:
        if asked not in ("auto", stated):
            raise DellkError(f"the file shows that its maker is {stated}, not {asked}; leave out --maker")
        return stated
    if asked != "auto":
        return asked
    if for_sherpa:
        return "sherpa-onnx"
    raise DellkError(
        "the file does not say what input the network was trained on, and a wrong one gives bad embeddings without an "
        "error. Give --maker with the toolkit that trained it: 3d-speaker, nemo, speechbrain, wav2vec2 or wespeaker. "
        "If it is none of these, export the network with its own features inside, and give --maker waveform"
    )


def input_of(maker: str, graph: Graph, asked: ImportSettings) -> InputSettings:
    """The maker's conventions, then what the metadata states, then the rate that the user gave."""
    metadata, settings = graph.metadata, _INPUTS[maker]
    if maker == "nemo" and _SPEAKERNET_BANDS in graph.input_shape:
        settings = replace(settings, frame_length=20.0)
    for key, (name, read) in _METADATA.items():
        if key in metadata and (settings.bands or name != "bands"):
            try:
                settings = replace(settings, **{name: read(metadata[key])})
            except KeyError, ValueError, DellkError:
                raise DellkError(
                    f"dellk cannot follow the file's metadata {key}={metadata[key]!r}; correct or remove it"
                ) from None
    if asked.sample_frequency:
        if "sample_rate" in metadata and asked.sample_frequency != settings.sample_frequency:
            raise DellkError(
                f"the file says that the network takes {settings.sample_frequency:g} Hz; leave out "
                "--sample-frequency, since audio at any rate is resampled"
            )
        settings = replace(settings, sample_frequency=asked.sample_frequency)
    elif maker == "waveform" and "sample_rate" not in metadata:
        raise DellkError("the file does not say what rate the network takes; give --sample-frequency")
    return _with_shape(settings, graph.input_shape, maker)


def _takes_waveform(shape: list[int | None]) -> bool:
    """(samples,), (batch, samples) or (batch, 1, samples)."""
    return len(shape) == 1 or (len(shape) == 2 and not 1 < (shape[1] or 0) <= _MAX_BANDS) or shape[1:-1] == [1]


def _with_shape(settings: InputSettings, shape: list[int | None], maker: str) -> InputSettings:
    shown = f"({', '.join(str(size or 'any') for size in shape)})"
    if not 1 <= len(shape) <= 3 or _takes_waveform(shape) == bool(settings.bands):
        wanted = "(batch, frames, bands)" if settings.bands else "(batch, samples)"
        raise DellkError(f"the network's input has the shape {shown}, but {maker} means {wanted}; check --maker")
    if not settings.bands or shape[-2:] == [None, None]:
        return settings
    # The bands are the axis that is fixed. If both are, they are the one of the maker's size, or in the maker's place.
    rows, columns = shape[-2:]
    if rows and columns and (rows == settings.bands) == (columns == settings.bands):
        bands_first = settings.bands_first
    else:
        bands_first = not columns or rows == settings.bands
    bands = (rows if bands_first else columns) or 0
    if not 3 <= bands <= _MAX_BANDS:
        raise DellkError(f"the network's input has the shape {shown}, which is not that of filter banks")
    return replace(settings, bands=bands, bands_first=bands_first)
