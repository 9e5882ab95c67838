"""Model files that lie about their sizes."""

import io
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dellk.errors import DellkError
from dellk.io.store.container import Container, open_container, write_container


def with_member(shape, data, method=zipfile.ZIP_STORED, dtype="<f4"):
    write_container("file", Container("speaker", {}, {}))
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile("file", "a", method) as archive:
        archive.writestr("0.npy", header.getvalue() + data)


def assert_refused(message):
    tracemalloc.start()
    with pytest.raises(DellkError, match=message), open_container("file"):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_file_that_inflates():
    with_member((1 << 23,), bytes(1 << 25), zipfile.ZIP_DEFLATED)
    assert_refused("would inflate")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_one_that_understates_its_size(method):
    with_member((1 << 22,), bytes(1 << 24), method)
    content = bytearray(Path("file").read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 1000)
    Path("file").write_bytes(content)
    assert_refused("damaged")


@pytest.mark.parametrize(("shape", "dtype"), [((10**6, 10**6), "<f4"), ((1,), "<f4"), ((1,), "|O"), ((10**12,), "|V0")])
def test_an_array_whose_header_is_wrong(shape, dtype):
    with_member(shape, bytes(8), dtype=dtype)
    assert_refused("damaged")


def test_a_model_that_numpy_compressed_opens(random):
    arrays = {"means": random.standard_normal((50, 9)), "left/background": np.ones(3)}
    write_container("file", Container("ubm", {}, arrays))
    with np.load("file") as archive:
        np.savez_compressed("small.npz", **archive)
    with open_container("small.npz", "ubm", leave_out="/background") as container:
        np.testing.assert_equal(container.arrays, {"means": arrays["means"]})


def test_a_private_file_is_for_its_owner_unless_they_have_shared_it():
    write_container("file", Container("speaker", {}, {}), private=True)
    assert Path("file").stat().st_mode & 0o777 == 0o600
    Path("file").chmod(0o640)
    write_container("file", Container("speaker", {}, {}), private=True)
    assert Path("file").stat().st_mode & 0o777 == 0o640
