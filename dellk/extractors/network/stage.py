"""A pretrained network as a stage."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.network.graph import Graph
from dellk.extractors.network.inputs import pieces
from dellk.extractors.network.listening import heard, with_band
from dellk.extractors.network.makers import input_of, maker_of
from dellk.extractors.network.probe import output_of, run_on
from dellk.frontend.features import mono
from dellk.frontend.resample import resampled
from dellk.settings.network import ImportSettings, InputSettings, ListeningSettings, OutputSettings
from dellk.stage import AudioStage, State


class Network(AudioStage):
    """Call it on mono samples to get an embedding (dim,) or, from a frame network, features (frames, dim)."""

    kind = "network"

    def __init__(
        self, graph: Graph, input: InputSettings, output: OutputSettings, listening: ListeningSettings
    ) -> None:
        self.graph, self.input, self.output, self.listening = graph, input, output, listening
        self.gives_vectors = output.time_axis is None
        self.check_band = not listening.allow_upsample  # as in FrontEnd, changing it changes no result

    @classmethod
    def from_onnx(
        cls, content: bytes, asked: ImportSettings | None = None, listening: ListeningSettings | None = None
    ) -> Self:
        """`content` is an ONNX file that holds its own weights. The network is run, to see what it gives."""
        graph, asked = Graph(content), asked or ImportSettings()
        maker = maker_of(graph.metadata, graph.input_shape, asked.maker)
        input = input_of(maker, graph.metadata, graph.input_shape, asked)
        usual_output = "embs" if maker == "nemo" and "embs" in graph.outputs else ""  # beside the training logits
        output = output_of(graph, input, asked.output_name or usual_output)
        return cls(graph, input, output, listening or ListeningSettings())

    def state(self) -> State:
        settings = {"input": asdict(self.input), "output": asdict(self.output), "listening": asdict(self.listening)}
        return State(settings, {"onnx": np.frombuffer(self.graph.content, np.uint8)})

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        input, output = InputSettings.from_stored(stored["input"]), OutputSettings.from_stored(stored["output"])
        listening = ListeningSettings.from_stored(stored["listening"])
        return cls(Graph(state.array("onnx", None, dtype=np.uint8).tobytes()), input, output, listening)

    @property
    def provider(self) -> str:
        """ONNX Runtime's execution provider: DELLK_PROVIDER, or cpu, until it is set. It is not stored."""
        return self.graph.provider

    @provider.setter
    def provider(self, name: str) -> None:
        self.graph = Graph(self.graph.content, name)

    @property
    def sample_rate(self) -> float:
        return self.input.sample_frequency

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        return self.from_blocks([mono(samples)], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
        blocks = with_band(blocks, rate, self.sample_rate) if self.check_band else blocks
        speech = heard(resampled(blocks, rate, self.sample_rate), self.sample_rate, self.listening.keep_pauses)
        results, lengths = [], []
        for piece in pieces(speech, round(self.listening.chunk_seconds * self.sample_rate)):
            results.append(self._rows(piece))
            lengths.append(len(piece))
        rows = np.concatenate(results)
        if not self.gives_vectors:
            return rows
        embedding: np.ndarray = np.average(rows, axis=0, weights=lengths).astype(np.float32)
        if not embedding.any():
            raise DellkError("the network's embedding is all zeros; check the audio")
        return embedding

    def _rows(self, samples: np.ndarray) -> np.ndarray:
        """(frames, dim), with one row for an embedding."""
        result = run_on(self.graph, samples, self.input, self.output.name)
        axis = self.output.time_axis
        rows = result.reshape(1, -1) if axis is None else np.moveaxis(result, axis, 0).reshape(result.shape[axis], -1)
        if rows.shape[1] != self.output.dim:
            raise DellkError(f"the network gives {rows.shape[1]} values here, not {self.output.dim}; check its export")
        return rows
