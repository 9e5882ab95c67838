"""import-network."""

from dataclasses import asdict

from dellk.commands.command import arguments, command
from dellk.errors import log
from dellk.extractors.network import Network
from dellk.io import onnx_files
from dellk.io.store.stages import save_stage
from dellk.settings.network import ImportSettings, ListeningSettings


@command(
    "import-network",
    writes="network",
    blas=True,
    example="dellk import-network --maker wespeaker resnet34.onnx resnet34.network",
)
@arguments("SOURCE", "NETWORK>")
def import_network(source: str, output: str, asked: ImportSettings, listening: ListeningSettings) -> None:
    """SOURCE is an .onnx file, or hf://OWNER/NAME[@REVISION][/FILE] on the Hugging Face hub. In every command, the
    variable DELLK_PROVIDER picks ONNX Runtime's execution provider, such as cuda.
    """
    network = onnx_files.import_network(source, **asdict(asked), **asdict(listening))
    save_stage(output, network)
    _describe(network)


def _describe(network: Network) -> None:
    input = network.input
    log.info(
        "the network takes %s at %g Hz, full scale %g, normalisation %s, and gives %d values %s",
        f"{input.bands} filter banks ({input.window_type} window)" if input.bands else "the waveform",
        input.sample_frequency,
        input.sample_scale,
        input.cmvn,
        network.output.dim,
        "an utterance" if network.gives_vectors else "a frame",
    )
    if input.max_steps:
        seconds = input.max_steps / input.steps_per_second
        log.warning("the network can use only %.1f s at a time, so longer audio will be run in chunks", seconds)
