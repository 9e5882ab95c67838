"""import-network."""

import logging

from dellk.commands.command import arguments, command
from dellk.errors import naming
from dellk.extractors.network import Network
from dellk.io.onnx_files import read_onnx
from dellk.io.store.stages import save_stage
from dellk.settings.network import ImportSettings, InputSettings, ListeningSettings

log = logging.getLogger("dellk")


@command("import-network", blas=True, example="dellk import-network --maker wespeaker resnet34.onnx resnet34.network")
@arguments("SOURCE", "NETWORK>")
def import_network(source: str, output: str, asked: ImportSettings, listening: ListeningSettings) -> None:
    """SOURCE is an .onnx file, or hf://OWNER/NAME[@REVISION][/FILE] on the Hugging Face hub. In every command, the
    variable DELLK_PROVIDER picks ONNX Runtime's execution provider, such as cuda.
    """
    content = read_onnx(source)
    with naming(source):
        network = Network.from_onnx(content, asked, listening)
    save_stage(output, network)
    each = "an utterance" if network.gives_vectors else "a frame"
    log.info("the network takes %s, and gives %d values %s", _described(network.input), network.output.dim, each)


def _described(input: InputSettings) -> str:
    kind = f"{input.bands} filter banks ({input.window_type} window)" if input.bands else "the waveform"
    return f"{kind} at {input.sample_frequency:g} Hz, full scale {input.sample_scale:g}, normalisation {input.cmvn}"
