"""Any change of a file is noticed, and a large file is not hashed twice."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

from dellk.errors import DellkError
from dellk.io.kaldi.table_writer import table_writer, write_table
from dellk.io.store import fingerprints
from dellk.io.store.lineage import common_lineage
from dellk.io.store.records import Record, read_record
from dellk.io.store.references import FileRef
from dellk.io.store.stages import open_stage
from dellk.stage import Stage
from support import ROOT, dellk, refused, write


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(fingerprints, "cache_folder", lambda: folder)
    return folder


@pytest.fixture
def hashed(monkeypatch):
    """The names of the archives that readers hash."""
    names, original = [], fingerprints.hash_file

    def counted(path):
        names.extend([os.path.basename(path)] if path.endswith(".ark") else [])
        return original(path)

    monkeypatch.setattr(fingerprints, "hash_file", counted)
    return names


def write_vectors(specifier, dim, prefix="u"):
    with table_writer(specifier, Record("vectors", {"UBM": "one"})) as add:
        for number in range(50):
            add(f"{prefix}{number}", np.full(dim, number, "f4"))


def flip_a_bit(path, place=0.5):
    """In place, and with the old size and date."""
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(offset := int(place * status.st_size))
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("size", [0, 1, 1 << 18, (1 << 21) + 1])
def test_it_is_xxh3_of_the_whole_file(random, size):
    content = random.bytes(size)
    write("file", content)
    assert [fingerprints.fingerprint("file") for _ in range(2)] == [xxhash.xxh3_128_hexdigest(content)] * 2


@pytest.mark.parametrize("dim", [200, 200_000], ids=["small", "40 MB"])
def test_one_bit_is_noticed_by_references_records_and_indexes(dim):
    write_vectors("v.scp", dim)
    write("filtered.scp", "".join(Path("v.scp").read_text().splitlines(True)[20:30]))
    references = [FileRef.to(name) for name in ("v.ark", "v.scp", "scp:filtered.scp")]
    assert all(reference.checked_path() for reference in references) and read_record("v.ark").kind
    flip_a_bit("v.ark", 0.503)
    for reference in references:
        with pytest.raises(DellkError, match="has changed since"):
            reference.checked_path()
    for table in ("v.ark", "v.scp", "filtered.scp"):
        assert "has changed since" in refused("copy", table, "out.ark")


@pytest.mark.parametrize("dim", [10, 25, 200], ids=["3 KB", "6 KB", "40 KB"])
@pytest.mark.parametrize("has_samples", [True, False], ids=["now", "0.3.0"])
def test_a_change_is_refused_wherever_it_lies(dim, has_samples):
    write_vectors("v.ark", dim)
    if not has_samples:
        record = json.loads(Path("v.ark.json").read_text())
        del record["content"]["samples"]
        write("v.ark.json", json.dumps(record))
    size = os.path.getsize("v.ark")
    for offset in (0, 2000, min(9000, size - 100), size - 1):
        flip_a_bit("v.ark", (offset + 0.5) / size)
        with pytest.raises(DellkError, match="has changed since"):
            read_record("v.ark")
        flip_a_bit("v.ark", (offset + 0.5) / size)
    assert read_record("v.ark").kind == "vectors"


@pytest.mark.parametrize("dim", [10, 2000])
def test_another_tools_table_of_the_same_size_has_no_record(random, dim):
    write_vectors("v.ark", dim)
    write_table("other.ark", [(f"u{number}", random.random(dim, "f4")) for number in range(50)])
    assert os.path.getsize("other.ark") == os.path.getsize("v.ark")
    os.replace("other.ark", "v.ark")
    assert read_record("v.ark").kind is None


@pytest.mark.parametrize("line", ["k my file", "k\tmy file:12\r", "  k  my file:3[0:1,:] ", 'k "my file"'])
def test_every_spelling_of_an_scp_line_is_followed(line):
    write("my file", "before")
    reference = FileRef.to(write("list.scp", f"first other.ark:5\n{line}\n"))
    write("my file", "after!")
    with pytest.raises(DellkError, match="a file that this lists has changed"):
        reference.checked_path()


@pytest.mark.parametrize("cohort", ["cohort.ark", "cohort.scp"])
def test_export_refuses_a_cohort_whose_middle_was_rewritten(random, cohort):
    shutil.copytree(ROOT / "tests/fixtures/v2", ".", dirs_exist_ok=True)
    vectors = dict(zip((f"{'c' * 150}{number}" for number in range(200)), random.random((200, 4), "f4"), strict=True))
    record = read_record("background.ark")
    dim = json.loads(dellk("info", "--json", "background.ark").stdout)["dim"]

    def write_cohort():
        with table_writer(cohort, record) as add:
            for key, vector in vectors.items():
                add(key, np.resize(vector, dim))

    write_cohort()
    dellk("make-models", "cosine", "background.ark", "utt2spk", "models.ark")
    dellk("score", "--cohort", cohort, "models.ark", "background.ark", "normed.txt")
    dellk("export", "normed.txt", "packed")
    for key in list(vectors)[50:150]:
        vectors[key] = -vectors[key]
    write_cohort()
    assert "has changed since" in refused("export", "normed.txt", "again")


def test_jobs_and_info_hash_no_archive_again(hashed):
    for name in "ab":
        write_vectors(f"{name}.ark", 10_000, name)
    dellk("merge", "a.ark", "b.ark", "all.scp")
    dellk("copy", "--job", "1/50", "all.scp", "1.ark"), dellk("info", "all.scp"), dellk("info", "a.ark")
    assert hashed == []
    os.replace(shutil.copy("a.ark", "restored"), "a.ark")
    for job in (1, 2):
        dellk("copy", "--job", f"{job}/50", "all.scp", f"{job}.ark")
    assert hashed == ["a.ark"]


def test_a_node_without_a_cache_hashes_no_archive_of_an_scp(hashed, cache):
    write_vectors("v.scp", 10_000)
    shutil.rmtree(cache), write(cache, "not a folder")
    dellk("copy", "--job", "1/50", "v.scp", "1.ark")
    assert hashed == []
    assert read_record("v.ark").kind == "vectors"


def test_a_stage_file_is_identified_by_all_its_bytes():
    rows = [" ".join(["0.25"] * 100)] * 100
    identities = []
    for middle in ("0.25", "0.75"):
        rows[50] = " ".join([middle] * 100)
        identities.append(open_stage(write("lda.mat", " [\n" + "\n".join(rows) + " ]\n"), Stage).identity)
    with pytest.raises(DellkError, match="the transform differs"):
        common_lineage(*((name, {"transform": identity}) for name, identity in zip("ab", identities, strict=True)))


class TestVersion2:
    @pytest.fixture(autouse=True)
    def stored(self):
        shutil.copytree(ROOT / "tests/fixtures/v2", ".", dirs_exist_ok=True)

    def test_old_tables_go_with_new_ones_of_the_same_stage_files_only(self):
        dellk("transform", "projection", "background.ark", "new.ark")
        dellk("score", "plda_models.ark", "new.ark", "scores")
        dellk("train-projection", "--pca-dim", 2, "background.ark", "utt2spk", "other")
        dellk("transform", "other", "background.ark", "new.ark")
        assert "the transform differs" in refused("score", "plda_models.ark", "new.ark", "scores")

    def test_references_are_still_checked(self):
        flip_a_bit("background.ark")
        assert "has changed since" in refused("export", "system.json", "again")

    def test_the_sampled_checksum_of_an_index_is_still_checked(self):
        write_table("v.scp", [("a", np.arange(5000, dtype="f4"))])
        record = json.loads(Path("v.scp.json").read_text())
        stored_by_0_2_0 = {
            "bytes": 20012,
            "head": "58d86dc1205d5acd",
            "tail": "6799dc35e77262f8",
            "crc": 316413935,
            "seen": "gone",
        }
        next(iter(record["files"].values()))["content"] = stored_by_0_2_0
        write("v.scp.json", json.dumps(record))
        dellk("copy", "v.scp", "out.ark")
        flip_a_bit("v.ark")
        assert "has changed since" in refused("copy", "v.scp", "out.ark")
