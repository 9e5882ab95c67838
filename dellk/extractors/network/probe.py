"""What a network gives, found by running it: declared output shapes are often missing or wrong."""

import numpy as np

from dellk.errors import DellkError, naming, some
from dellk.extractors.network.graph import Graph
from dellk.extractors.network.inputs import network_input
from dellk.settings.network import InputSettings, OutputSettings

_SECONDS = (2, 3)


def run_on(graph: Graph, samples: np.ndarray, settings: InputSettings, output: str) -> np.ndarray:
    values = network_input(samples, settings)
    seconds = f"{len(samples) / settings.sample_frequency:.2f} s of audio"
    with naming(f"the network fails on {seconds}, which may be too short or too long for it"):
        result = graph.run(values.T if settings.bands_first else values, len(values), output)
    if not result.size or not np.isfinite(result).all():
        raise DellkError(f"the network gives NaN, infinite or no values for {seconds}; check that it is long enough")
    return result


def output_of(graph: Graph, settings: InputSettings, name: str) -> OutputSettings:
    if not name and len(graph.outputs) == 1:
        name = graph.outputs[0]
    if name not in graph.outputs:
        raise DellkError(f"the network's outputs of floats are {some(graph.outputs, 20)}; pick one with --output-name")
    rate = settings.sample_frequency
    short, long = (run_on(graph, _buzz(seconds, rate), settings, name) for seconds in _SECONDS)
    growing = [axis for axis, sizes in enumerate(zip(short.shape, long.shape, strict=False)) if sizes[0] != sizes[1]]
    widths = [size for axis, size in enumerate(short.shape) if size > 1 and axis not in growing]
    if short.ndim != long.ndim or len(growing) > 1 or len(widths) != 1:
        raise DellkError(
            f"the output {name} has the shape {short.shape} for {_SECONDS[0]} s and {long.shape} for {_SECONDS[1]} s; "
            "dellk needs one vector, or one vector a frame"
        )
    if np.array_equal(short, long):
        raise DellkError(f"the output {name} is the same for different sounds; check the export and --output-name")
    return OutputSettings(name=name, time_axis=growing[0] if growing else None, dim=widths[0])


def _buzz(seconds: int, rate: float) -> np.ndarray:
    """A sawtooth in syllables, over faint noise. Its pitch depends on its length."""
    time = np.arange(round(seconds * rate)) / rate
    syllables = (time * 60 * seconds % 1 - 0.5) * np.sin(4 * np.pi * time) ** 2
    return (0.3 * syllables + np.random.default_rng(0).normal(0, 0.002, len(time))).astype(np.float32)
