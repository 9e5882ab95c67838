"""An ONNX file with all its weights, from disk or from a model hub."""

import glob
import os
import posixpath
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from dellk.errors import DellkError, naming, some
from dellk.extractors.network import Network
from dellk.extractors.network.extra import first_line, from_extra
from dellk.io.store import ledger
from dellk.io.streams import open_input
from dellk.settings.network import ImportSettings, ListeningSettings

_HUB_PREFIX = "hf://"
_MAX_BYTES = 2**31 - 1  # of one protocol buffer


def import_network(
    source: str | os.PathLike[str],
    maker: str = ImportSettings.maker,
    *,
    sample_frequency: float | None = ImportSettings.sample_frequency,
    output_name: str = ImportSettings.output_name,
    chunk_seconds: float = ListeningSettings.chunk_seconds,
    max_pause: float | None = ListeningSettings.max_pause,
    keep_pauses: bool = ListeningSettings.keep_pauses,
    allow_upsample: bool = ListeningSettings.allow_upsample,
) -> Network:
    """What `dellk import-network` makes of an .onnx file or an hf:// address. `save_stage` writes it to a file."""
    asked = ImportSettings(maker=maker, sample_frequency=sample_frequency, output_name=output_name)
    listening = ListeningSettings(
        chunk_seconds=chunk_seconds, max_pause=max_pause, keep_pauses=keep_pauses, allow_upsample=allow_upsample
    )
    source = os.fspath(source)
    content = _from_hub(source) if source.startswith(_HUB_PREFIX) else _from_disk(source)
    with naming(source):
        return Network.from_onnx(content, asked, listening)


def _from_disk(source: str) -> bytes:
    folder = os.path.dirname(source)
    with open_input(source) as file, naming(source):
        model = _parsed(file)
        paths = {os.path.join(folder, location.value) for location in _weight_locations(model)}
        for path in paths:
            ledger.note_input(path)
        return _packed(model, folder, paths)


def _from_hub(address: str) -> bytes:
    """The hub's cache is made of links, behind which onnx refuses to read weights, so those are copied out."""
    hub = from_extra("huggingface_hub")
    with naming(address), tempfile.TemporaryDirectory(prefix="dellk-") as folder:
        try:
            uri = hub.parse_hf_uri(address)
            repository = {"repo_id": uri.id, "repo_type": uri.type, "revision": uri.revision}
            name = uri.path_in_repo
            if not name.endswith(".onnx"):
                name = _only_network(repository, name)
            with open(hub.hf_hub_download(filename=name, **repository), "rb") as file:
                model = _parsed(file)
            for location in _weight_locations(model):
                weights = posixpath.normpath(posixpath.join(posixpath.dirname(name), location.value))
                if weights.startswith(("/", "../")):
                    raise DellkError(f"its weights {location.value} lie outside the repository; use another export")
                location.value = quote(weights, safe="")
                copy = Path(folder, location.value)
                if not copy.exists():
                    shutil.copyfile(hub.hf_hub_download(filename=weights, **repository), copy)
        except DellkError:
            raise
        except Exception as error:
            raise DellkError(
                f"it could not be fetched ({first_line(error)}); check your access and the address, which has the form "
                f"{_HUB_PREFIX}OWNER/NAME[@REVISION]/FILE.onnx, or give a local file"
            ) from None
        return _packed(model, folder, Path(folder).iterdir())


def _only_network(repository: dict[str, Any], folder: str) -> str:
    hub = from_extra("huggingface_hub")
    if hub.is_offline_mode():
        names = glob.glob("**", root_dir=hub.snapshot_download(allow_patterns=[], **repository), recursive=True)
    else:
        names = hub.list_repo_files(**repository)
    networks = sorted(name for name in names if name.endswith(".onnx"))
    if not networks:
        raise DellkError("the repository has no .onnx file; export its network to ONNX and give that file")
    inside = [name for name in networks if name.startswith(posixpath.join(folder, ""))]
    if len(inside) != 1:
        raise DellkError(f"end the address with one of the repository's networks: {some(networks, 30)}")
    return inside[0]


def _parsed(file: IO[bytes]) -> Any:
    content = file.read(_MAX_BYTES)
    if content.startswith(b"version https://git-lfs"):
        raise DellkError("this is a Git LFS pointer, not the network; run git lfs pull")
    with suppress(from_extra("google.protobuf.message").DecodeError):
        model = from_extra("onnx").load_model_from_string(content)
        if model.graph.node:
            return model
    raise DellkError("this is not a whole ONNX file; export the network to ONNX, or copy the file again")


def _weight_locations(model: Any) -> list[Any]:
    """The entries that name other files in which the model keeps weights."""
    constants = [attribute.t for node in model.graph.node for attribute in node.attribute]
    tensors = [*model.graph.initializer, *constants]
    return [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]


def _packed(model: Any, folder: str, weight_paths: Iterable[str | Path]) -> bytes:
    """The model, with the weights that it keeps in other files of `folder` moved into it."""
    onnx = from_extra("onnx")
    weight_bytes = sum(map(os.path.getsize, filter(os.path.isfile, weight_paths)))
    if model.ByteSize() + weight_bytes > _MAX_BYTES:
        raise DellkError("the network is over 2 GB, the most that one ONNX file holds; export fewer layers")
    try:
        onnx.load_external_data_for_model(model, folder or ".")
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise DellkError(f"its weights cannot be read ({first_line(error)}); copy them beside it") from None
    _require_trained(model.graph)
    return model.SerializeToString()


def _require_trained(graph: Any) -> None:
    """Batch normalisation starts with means of zero. An exporter may have folded them into the convolutions' biases."""
    to_array = from_extra("onnx").numpy_helper.to_array
    zeros = {tensor.name for tensor in graph.initializer if not to_array(tensor).any()}
    inputs = defaultdict(list)
    for node in graph.node:
        inputs[node.op_type].append(node.input)
        if node.op_type == "Identity" and node.input[0] in zeros:  # PyTorch stores equal weights once
            zeros.update(node.output)
    means = {names[3] for names in inputs["BatchNormalization"]}
    means = means or {bias for names in inputs["Conv"] for bias in names[2:]}
    if means and means <= zeros:
        raise DellkError("the network has never been trained; load its checkpoint, and then export it again")
