"""An ONNX file with all its weights, from disk or from a model hub."""

import os
import re
import tempfile

from dellk.errors import DellkError, naming, some
from dellk.extractors.network.extra import first_line, from_extra
from dellk.io.store import ledger
from dellk.io.streams import open_input

_HUB_PREFIX = "hf://"
_MOST_BYTES = 2**31 - 1  # of one protocol buffer


def read_onnx(source: str) -> bytes:
    """`source` is a path or hf://OWNER/NAME[@REVISION][/FILE]."""
    if not source.startswith(_HUB_PREFIX):
        with open_input(source) as file, naming(source):
            return _packed(file.read(_MOST_BYTES + 1), os.path.dirname(source))
    # A folder of its own, because onnx refuses weights behind the links that the hub's cache is made of.
    with naming(source), tempfile.TemporaryDirectory(prefix="dellk-") as folder, ledger.untraced():
        path = _download(source.removeprefix(_HUB_PREFIX), folder)
        with open(path, "rb") as file:
            return _packed(file.read(_MOST_BYTES + 1), os.path.dirname(path))


def _packed(content: bytes, folder: str) -> bytes:
    """The model, with any weights that it keeps in other files of `folder` moved into it."""
    onnx = from_extra("onnx")
    if content.startswith(b"version https://git-lfs"):
        raise DellkError("this is a Git LFS pointer, not the network; run git lfs pull")
    _check_size(len(content))
    try:
        model = onnx.load_model_from_string(content)
    except from_extra("google.protobuf.message").DecodeError:
        model = None
    if model is None or not model.graph.node:
        raise DellkError("this is not a whole ONNX file; export the network to ONNX, or copy the file again")
    external = [tensor for tensor in model.graph.initializer if onnx.external_data_helper.uses_external_data(tensor)]
    names = {entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"}
    paths = [path for name in sorted(names) if os.path.isfile(path := os.path.join(folder, name))]
    _check_size(len(content) + sum(map(os.path.getsize, paths)))
    for path in paths:
        ledger.note_input(path)
    try:
        onnx.load_external_data_for_model(model, folder or ".")
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise DellkError(f"its weights cannot be read ({first_line(error)}); copy them beside it") from None
    packed: bytes = model.SerializeToString()
    return packed


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise DellkError("the network is over 2 GB, the most that one ONNX file holds; export fewer layers")


def _download(address: str, folder: str) -> str:
    parts = re.fullmatch(r"([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?", address)
    if not parts:
        raise DellkError(f"write a hub address as {_HUB_PREFIX}OWNER/NAME/FILE.onnx")
    repository, revision, wanted = parts.groups()
    hub = from_extra("huggingface_hub")
    try:
        names = hub.list_repo_files(repository, revision=revision)
        name = _choose(names, wanted)
        for needed in (other for other in names if other.startswith(name)):  # such as model.onnx_data
            hub.hf_hub_download(repository, needed, revision=revision, local_dir=folder)
    except DellkError:
        raise
    except Exception as error:
        raise DellkError(
            f"the hub did not serve it ({first_line(error)}); check the name and your access, or give a local file"
        ) from None
    return os.path.join(folder, name)


def _choose(names: list[str], wanted: str | None) -> str:
    networks = [name for name in names if name.endswith(".onnx")]
    if not networks:
        raise DellkError("the repository has no .onnx file; export its network to ONNX and give that file")
    if wanted and wanted in networks:
        return wanted
    if not wanted and len(networks) == 1:
        return networks[0]
    raise DellkError(f"end the address with one of the repository's networks: {some(networks, 30)}")
