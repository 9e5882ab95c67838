"""Commands for pretrained networks."""

from dellk.cli.command import arguments, command
from dellk.settings.network import ImportSettings, ListeningSettings


@command("import-network", blas=True, example="dellk import-network --maker wespeaker resnet34.onnx resnet34.network")
@arguments("SOURCE", "NETWORK>")
def import_network(source: str, output: str, asked: ImportSettings, listening: ListeningSettings) -> None:
    """Check a pretrained ONNX network, and store it with its settings.

    SOURCE is an .onnx file, or hf://OWNER/NAME[@REVISION][/FILE] on the Hugging Face hub. In every command, the
    variable DELLK_PROVIDER picks ONNX Runtime's execution provider, such as cuda.
    """
    from dellk.steps import networks

    networks.import_network(source, output, asked, listening)


COMMANDS = [import_network]
