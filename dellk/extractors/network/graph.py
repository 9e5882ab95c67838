"""An ONNX graph, loaded on one execution provider."""

import os
from typing import Any

import numpy as np

from dellk.errors import DellkError, some
from dellk.extractors.network.extra import first_line, from_extra
from dellk.parallel import granted_cores

FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# Inputs that are all ones for a single utterance. SpeechBrain's lengths are fractions of the batch's longest.
_MASKS = {
    ("attention_mask", "tensor(int64)"): np.int64,
    ("attention_mask", "tensor(int32)"): np.int32,
    ("wav_lens", "tensor(float)"): np.float32,
}
_PROVIDER_SUFFIX = "executionprovider"
_FATAL_ONLY = 4  # errors come back as exceptions, so the log would only repeat them


class Graph:
    """One utterance at a time. Threads may share a graph."""

    def __init__(self, content: bytes, provider: str | None = None) -> None:
        self.content = content
        self.provider = _available(provider or os.environ.get("DELLK_PROVIDER", "").strip() or "cpu")
        self._session = _load(content, self.provider)
        self.runtime = f"ONNX Runtime {from_extra('onnxruntime').__version__} on {self.provider}"
        stated: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.metadata = {key: value for key, value in stated.items() if value}
        self.outputs: list[str] = [port.name for port in self._session.get_outputs() if port.type in FLOATS]
        ports = self._session.get_inputs()
        self.lengths = [port for port in ports if _is_length(port)]
        self._masks = [port for port in ports if (port.name, port.type) in _MASKS]
        others = [port for port in ports if port not in self.lengths + self._masks]
        if len(others) != 1 or others[0].type not in FLOATS:
            raise DellkError(
                f"the network takes {some([f'{port.name} as {port.type}' for port in ports]) or 'nothing'}; export it "
                "with one input of floats, and at most a whole-number length, wav_lens or an attention_mask beside it"
            )
        self.input = others[0]
        # None stands for an axis of any length.
        self.input_shape = [size if isinstance(size, int) and size > 0 else None for size in self.input.shape]

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, so a copy loads its own."""
        return Graph, (self.content, self.provider)

    def run(self, values: np.ndarray, steps: int, output: str) -> np.ndarray:
        """`values` has no batch axis, and `steps` samples or frames."""
        batch = np.array(values, FLOATS[self.input.type], order="C", ndmin=len(self.input_shape))
        feed: dict[str, np.ndarray] = {self.input.name: batch}
        for port in self.lengths:
            feed[port.name] = np.full((1,) * len(port.shape), steps, _INTEGERS[port.type])
        for port in self._masks:
            feed[port.name] = np.ones((1, steps)[: len(port.shape)], _MASKS[port.name, port.type])
        try:
            return np.asarray(self._session.run([output], feed)[0], np.float32)
        except Exception as error:
            raise DellkError(f"ONNX Runtime says: {first_line(error)}") from None


def _is_length(port: Any) -> bool:
    return port.type in _INTEGERS and len(port.shape) <= 1 and "len" in port.name.lower()


def _available(provider: str) -> str:
    """ONNX Runtime's name for a provider, from that name or a short one such as cuda."""
    available: list[str] = from_extra("onnxruntime").get_available_providers()
    short_names = {name.lower().removesuffix(_PROVIDER_SUFFIX): name for name in available}
    wanted = provider.lower().removesuffix(_PROVIDER_SUFFIX)
    if wanted not in short_names:
        raise DellkError(
            f"this ONNX Runtime has no provider {provider!r}; set DELLK_PROVIDER to one of {', '.join(short_names)}, "
            "or install a build that has it, such as onnxruntime-gpu for cuda"
        )
    return short_names[wanted]


def _load(content: bytes, provider: str) -> Any:
    runtime = from_extra("onnxruntime")
    # A stored probe cannot show this fault at import. The extra's bound does not hold for builds such as the GPU's.
    if tuple(map(int, runtime.__version__.split(".")[:2])) < (1, 29) and b"AveragePool" in content:
        raise DellkError(f"ONNX Runtime {runtime.__version__} computes AveragePool wrongly; install 1.29 or later")
    runtime.disable_telemetry_events()  # for a program that imported it before dellk could set the variable
    if provider.startswith(("CUDA", "Tensorrt")):
        runtime.preload_dlls()  # pip installs CUDA's libraries where the loader does not look
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = _threads_for_one_call()
    options.enable_mem_pattern = False  # it keeps a plan for every length of utterance that it meets
    try:
        session = runtime.InferenceSession(content, options, providers=[provider], enable_fallback=False)
    except Exception as error:
        raise DellkError(
            f"ONNX Runtime cannot load the network on {provider} ({first_line(error)}); "
            "upgrade onnxruntime or export the network again"
        ) from None
    if session.get_providers()[0] != provider:  # it drops a provider whose libraries do not load
        raise DellkError(f"{provider} did not start; check its driver and libraries, or set DELLK_PROVIDER to cpu")
    return session


def _threads_for_one_call() -> int:
    """As many as a matrix product gets: one where a command spreads utterances over its own threads."""
    stated = os.environ.get("OPENBLAS_NUM_THREADS", "")
    return int(stated) if stated.isdecimal() and int(stated) else granted_cores()
