"""What a network takes and gives, found by running it: declared shapes are often missing or wrong."""

from contextlib import suppress

import numpy as np

from dellk.errors import DellkError, naming, some
from dellk.extractors.network.graph import Graph
from dellk.extractors.network.inputs import features, normalised
from dellk.extractors.network.rewrite import with_gates_by_segment
from dellk.settings.network import InputSettings, OutputSettings

# The probe has an awkward length, so that any pooling ends on a partial window.
_PROBE_SECONDS, _PROBE_PITCH = 2.37, 130
_MAX_TESTED_SECONDS = 120
_END_FRACTION = 0.1  # of the input, changed at each end to see whether the output follows
_MAX_REWRITE_DISTANCE = 1e-3
_MIN_CONTRAST = 0.03  # between two sounds; a cosine of 0.9995, where CAM++ gives 0.71
_MIN_RESPONSE = 1e-5  # relative; less is rounding


def probe_samples(rate: float, seconds: float = _PROBE_SECONDS, pitch: float = _PROBE_PITCH) -> np.ndarray:
    """A gliding sawtooth in syllables, over faint noise. Stored networks depend on it, so it must never change."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * pitch * (time + 0.03 * np.sin(3 * time))
    sawtooth = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 25))
    noise = np.random.RandomState(0).normal(0, 0.002, len(time))  # unlike Generator's, this stream is frozen
    return (0.1 * sawtooth * np.sin(4 * np.pi * time) ** 2 + noise).astype(np.float32)


def _probe_input(settings: InputSettings, seconds: float, pitch: float = _PROBE_PITCH) -> np.ndarray:
    return normalised(features(probe_samples(settings.sample_frequency, seconds, pitch), settings), settings)


def run_on(graph: Graph, values: np.ndarray, settings: InputSettings, output: str) -> np.ndarray:
    """One run. A graph of fixed length gets the values cut or repeated."""
    if length := fixed_length(graph, settings):
        values = values[np.arange(length) % len(values)]
    seconds = f"{len(values) / settings.steps_per_second:.2f} s of audio"
    with naming(f"the network fails on {seconds}, which may be too short or too long for it"):
        result = graph.run(values.T if settings.bands_first else values, len(values), output)
    if not result.size or not np.isfinite(result).all():
        raise DellkError(f"the network gives NaN, infinite or no values for {seconds}; check that it is long enough")
    return result


def fixed_length(graph: Graph, settings: InputSettings) -> int | None:
    return graph.input_shape[-2 if settings.bands and not settings.bands_first else -1]


def output_of(graph: Graph, settings: InputSettings, name: str) -> OutputSettings:
    if not name and len(graph.outputs) == 1:
        name = graph.outputs[0]
    if name not in graph.outputs:
        raise DellkError(f"the network's outputs of floats are {some(graph.outputs, 20)}; pick one with --output-name")
    short = run_on(graph, _probe_input(settings, seconds=2, pitch=120), settings, name)
    long = run_on(graph, _probe_input(settings, seconds=3, pitch=180), settings, name)
    growing = [axis for axis, (few, many) in enumerate(zip(short.shape, long.shape, strict=False)) if few != many]
    widths = [size for axis, size in enumerate(short.shape) if size > 1 and axis not in growing]
    if short.ndim != long.ndim or len(growing) > 1 or len(widths) != 1:
        raise DellkError(
            f"the output {name} has the shape {short.shape} for 2 s and {long.shape} for 3 s; "
            "dellk needs one vector, or one vector a frame"
        )
    if distance(short, long) < _MIN_CONTRAST:
        raise DellkError(
            f"the output {name} is all but the same for different sounds; load the trained weights before you export "
            "the network, and check --output-name"
        )
    return OutputSettings(name=name, time_axis=growing[0] if growing else None, dim=widths[0])


def fastest(graph: Graph, settings: InputSettings, output: str) -> Graph:
    """The rewritten graph, if there is one and it computes the same."""
    content = with_gates_by_segment(graph.content)
    if content:
        values = _probe_input(settings, 2 * _PROBE_SECONDS)
        with suppress(DellkError):
            rewritten = Graph(content, graph.provider)
            found = run_on(rewritten, values, settings, output)
            if distance(found, run_on(graph, values, settings, output)) < _MAX_REWRITE_DISTANCE:
                return rewritten
    return graph


def max_steps(graph: Graph, settings: InputSettings, output: str, seconds: float) -> int:
    """The most frames or samples of which the network uses all, or 0 if it uses all of `seconds`."""
    values = _probe_input(settings, min(seconds, _MAX_TESTED_SECONDS))
    if length := fixed_length(graph, settings):
        values = values[np.arange(length) % len(values)]
    good, bad = length or round(settings.steps_per_second), len(values)
    if _uses_both_ends(graph, values, settings, output):
        return length or 0
    if not _uses_both_ends(graph, values[:good], settings, output):
        raise DellkError("the network ignores part of its input; export it with a dynamic time axis")
    while bad > 1.02 * good:
        middle = (good + bad + 1) // 2
        if _uses_both_ends(graph, values[:middle], settings, output):
            good = middle
        else:
            bad = middle - 1
    return round(good * (1 - _END_FRACTION))


def _uses_both_ends(graph: Graph, values: np.ndarray, settings: InputSettings, output: str) -> bool:
    count = max(round(len(values) * _END_FRACTION), 2)
    with suppress(DellkError):  # some exports fail beyond the length that they were traced with
        plain = run_on(graph, values, settings, output)
        # The second change serves networks that pool only means and variances, and so cannot see the first.
        for change in _with_same_moments, lambda part: 2 * part + 1:
            follows = []
            for end in slice(count), slice(-count, None):
                changed = values.copy()
                changed[end] = change(values[end])
                follows.append(distance(run_on(graph, changed, settings, output), plain) > _MIN_RESPONSE)
            if any(follows):
                return all(follows)
    return False


def _with_same_moments(part: np.ndarray) -> np.ndarray:
    """Other values of the same mean and variance, so that no normalisation in the graph spreads the change."""
    if part.ndim == 1:
        return np.random.RandomState(0).permutation(part)
    return 2 * part.mean(axis=0) - part


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    """Relative to the length of `expected`."""
    if found.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(found - expected) / max(float(np.linalg.norm(expected)), 1e-30))
