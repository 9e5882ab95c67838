"""import-network."""

import logging

from dellk.errors import naming
from dellk.extractors.network import Network
from dellk.io.onnx_files import read_onnx
from dellk.io.store.stages import save_stage
from dellk.settings.network import ImportSettings, InputSettings, ListeningSettings

log = logging.getLogger("dellk")


def import_network(source: str, target: str, asked: ImportSettings, listening: ListeningSettings) -> None:
    content = read_onnx(source)
    with naming(source):
        network = Network.from_onnx(content, asked, listening)
    save_stage(target, network)
    each = "an utterance" if network.gives_vectors else "a frame"
    log.info("the network takes %s, and gives %d values %s", _described(network.input), network.output.dim, each)


def _described(input: InputSettings) -> str:
    kind = f"{input.bands} filter banks ({input.window_type} window)" if input.bands else "the waveform"
    return f"{kind} at {input.sample_frequency:g} Hz, full scale {input.sample_scale:g}, normalisation {input.cmvn}"
