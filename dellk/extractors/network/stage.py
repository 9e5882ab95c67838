"""A pretrained network as a stage."""

import itertools
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.network.graph import Graph
from dellk.extractors.network.inputs import chunks, features, normalised
from dellk.extractors.network.makers import input_of, maker_of
from dellk.extractors.network.probe import distance, fastest, max_steps, output_of, probe_samples, run_on
from dellk.extractors.network.speech import without_pauses
from dellk.frontend.band import requiring_band
from dellk.frontend.features import mono
from dellk.frontend.resample import resampled
from dellk.frontend.samples import at_usable_level
from dellk.parallel import ordered_map
from dellk.settings.network import MAX_PAUSE, ImportSettings, InputSettings, ListeningSettings, OutputSettings
from dellk.stage import AudioStage, State

_MAX_PROBE_DISTANCE = 0.03  # a cosine of 0.9995, which leaves room for a GPU's rounding
_LOWEST_LEVEL = 0.02  # -34 dBFS; the floor of a network's filter banks does not follow the gain
_BATCH = 4  # windows; more no longer fit in a processor's cache
_NARROWBAND_REMEDY = "or import the network again with --allow-upsample"


class Network(AudioStage):
    """Call it on mono samples to get an embedding (dim,) or, from a frame network, features (frames, dim)."""

    kind = "network"

    def __init__(
        self, graph: Graph, input: InputSettings, output: OutputSettings, listening: ListeningSettings
    ) -> None:
        self.graph, self.input, self.output, self.listening = graph, input, output, listening
        self.gives_vectors = output.time_axis is None
        self.check_band = not listening.allow_upsample

    @classmethod
    def from_onnx(
        cls, content: bytes, asked: ImportSettings | None = None, listening: ListeningSettings | None = None
    ) -> Self:
        """`content` is an ONNX file that holds its own weights. The network is run, to see what it takes and gives."""
        graph = Graph(content)
        asked = asked or ImportSettings()
        listening = listening or ListeningSettings()
        input = input_of(maker_of(graph, asked.maker), graph, asked)
        usual_output = "embs" if set(graph.outputs) == {"logits", "embs"} else ""  # NeMo's
        output = output_of(graph, input, asked.output_name or usual_output)
        graph = fastest(graph, input, output.name)
        input = replace(input, max_steps=max_steps(graph, input, output.name, listening.chunk_seconds))
        if listening.max_pause is None and output.time_axis is None:
            listening = replace(listening, max_pause=MAX_PAUSE)
        return cls(graph, input, output, listening)

    def state(self) -> State:
        settings = {"input": asdict(self.input), "output": asdict(self.output), "listening": asdict(self.listening)}
        return State(settings, {"onnx": np.frombuffer(self.graph.content, np.uint8), "probe": self.probe.ravel()})

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        input = InputSettings.from_stored(stored["input"])
        output = OutputSettings.from_stored(stored["output"])
        listening = ListeningSettings.from_stored(stored["listening"])
        network = cls(Graph(state.array("onnx", None, dtype=np.uint8).tobytes()), input, output, listening)
        if "probe" in state.arrays:  # 0.2.0 stored none
            network._require_probe(state.array("probe", None))
        return network

    @cached_property
    def probe(self) -> np.ndarray:
        """What `embed` gives for a fixed sound. It tells one network, and one runtime's arithmetic, from another."""
        return self.embed(probe_samples(self.sample_rate))

    def _require_probe(self, expected: np.ndarray) -> None:
        error = distance(self.probe.ravel(), expected.ravel())
        if error > _MAX_PROBE_DISTANCE:
            raise DellkError(
                f"{self.graph.runtime} computes this network differently from the runtime that imported it: its output "
                f"on a fixed probe is {error:.0%} off; install the newest onnxruntime, and if this message stays, "
                "import the network and enrol again"
            )
        self.probe = expected.reshape(self.probe.shape)

    @cached_property
    def fingerprint(self) -> str:
        """Of the weights and the settings that can change a result, so not of the band check or the probe."""
        settings = {
            "input": self.input,
            "output": self.output,
            "listening": replace(self.listening, allow_upsample=False),
        }
        # A setting that 0.2.0 lacked counts only when it is set, so that its networks keep their fingerprints.
        newer = ("nemo", "speechbrain", "max_steps", "max_pause")
        stated = {
            name: {key: value for key, value in asdict(group).items() if value or key not in newer}
            for name, group in settings.items()
        }
        return State(stated, {"onnx": np.frombuffer(self.graph.content, np.uint8)}).fingerprint

    @property
    def provider(self) -> str:
        """ONNX Runtime's execution provider: DELLK_PROVIDER, or cpu, until it is set. It is not stored."""
        return self.graph.provider

    @provider.setter
    def provider(self, name: str) -> None:
        moved = Network(Graph(self.graph.content, name), self.input, self.output, self.listening)
        moved._require_probe(self.probe)
        self.graph = moved.graph

    @property
    def sample_rate(self) -> float:
        return self.input.sample_frequency

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        return self.from_blocks([mono(samples)], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
        if self.check_band:
            blocks = requiring_band(blocks, rate, self.sample_rate / 2, _NARROWBAND_REMEDY)
        max_pause = None if self.listening.keep_pauses else self.listening.max_pause or 0
        return self._embed(resampled(blocks, rate, self.sample_rate), max_pause)

    def embed(self, samples: np.ndarray) -> np.ndarray:
        """The same for samples at `sample_rate`, as they are: the band is not checked, and no pause is cut."""
        return self._embed([mono(samples)], None)

    def embed_windows(
        self, samples: np.ndarray, rate: float, spans: np.ndarray, seconds: float, threads: int = 1
    ) -> np.ndarray:
        """An embedding for each span, which is a start and an end in seconds, and is repeated to last `seconds`."""
        samples = np.concatenate(list(resampled([samples], rate, self.sample_rate)))
        values = features(at_usable_level(samples, _LOWEST_LEVEL), self.input)
        steps = np.arange(round(seconds * self.input.steps_per_second))[: self.input.max_steps or None]
        bounds = (spans * self.input.steps_per_second).round().astype(int)
        repeated = (values.take(start + steps % (end - start), axis=0, mode="clip") for start, end in bounds)
        windows = (normalised(window, self.input) for window in repeated)
        batches = map(np.stack, itertools.batched(windows, _BATCH, strict=False))
        return np.concatenate(list(ordered_map(self._batch_rows, batches, threads)))

    def _batch_rows(self, batch: np.ndarray) -> np.ndarray:
        with suppress(DellkError):  # many exports take one utterance at a time, whatever shape they declare
            rows = self.graph.run(batch.mT if self.input.bands_first else batch, batch.shape[1], self.output.name)
            if rows.shape == (len(batch), self.output.dim):
                return rows
        return np.concatenate([self._rows(values) for values in batch])

    def _embed(self, blocks: Iterable[np.ndarray], max_pause: float | None) -> np.ndarray:
        blocks = without_pauses(blocks, self.sample_rate, max_pause)
        results, weights = [], []
        for chunk in chunks(blocks, round(self.listening.chunk_seconds * self.sample_rate)):
            values = features(at_usable_level(chunk, _LOWEST_LEVEL), self.input)
            # A network that cannot take the whole chunk gets windows of its own length, spread evenly over it.
            length = min(self.input.max_steps or len(values), len(values))
            starts = np.linspace(0, len(values) - length, math.ceil(len(values) / length), dtype=int)
            for start in starts:
                results.append(self._rows(normalised(values[start : start + length], self.input)))
                weights.append(len(chunk) / len(starts))
        rows = np.concatenate(results)
        if not self.gives_vectors:
            return rows
        embedding: np.ndarray = np.average(rows, axis=0, weights=weights).astype(np.float32)
        if not embedding.any():
            raise DellkError("the network's embedding is all zeros; check the audio")
        return embedding

    def _rows(self, values: np.ndarray) -> np.ndarray:
        """(frames, dim), with one row for an embedding."""
        result = run_on(self.graph, values, self.input, self.output.name)
        axis = self.output.time_axis
        rows = result.reshape(1, -1) if axis is None else np.moveaxis(result, axis, 0).reshape(result.shape[axis], -1)
        if rows.shape[1] != self.output.dim:
            raise DellkError(f"the network gives {rows.shape[1]} values here, not {self.output.dim}; check its export")
        return rows
