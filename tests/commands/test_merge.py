"""merge, and the indexes that it makes."""

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import table_writer, write_table
from dellk.io.store.records import Record, read_record
from support import dellk, refused, scores_in, sh, write


def test_gaps_strays_and_duplicates_are_refused(feats):
    for job in ("1/3", "2/3", "3/3", "2/2"):
        dellk("copy", "--job", job, "feats.scp", job.replace("/", "of") + ".scp")
    assert "missing: 2" in refused("merge", "1of3.scp", "3of3.scp", "out.scp")
    assert "cannot read 4of3.scp" in refused("merge", "1of3.scp", "4of3.scp", "out.scp")
    assert "not the shards of one" in refused("merge", "1of3.scp", "2of2.scp", "3of3.scp", "out.scp")
    assert "one more input" in refused("merge", "1of3.ark", "2of3.ark", "3of3.ark")
    shutil.copy("feats.ark", "twin.ark")
    assert "duplicate keys" in refused("merge", "feats.ark", "twin.ark", "out.scp")
    assert "duplicate trials: m t" in refused("merge", write("a.txt", "m t 1"), write("b.txt", "m t 2\n"), "out.txt")


def test_a_shard_of_a_huge_array_is_refused_in_little_memory(feats):
    dellk("copy", "--job", "1/999999999", "feats.scp", "1.ark")
    done = sh("ulimit -v 2000000; dellk merge --threads 1 1.ark out.scp", check=False)
    assert "missing: 2, 3, 4" in done.stderr and "and 999999978 more" in done.stderr


def test_more_shards_than_open_files():
    for job in range(1, 151):
        with table_writer(f"{job}.ark", Record("vectors", job=[job, 150])) as add:
            add(f"u{job}", np.full(2, job, "f4"))
    sh("ulimit -n 64; dellk merge [0-9]*.ark all.scp; dellk merge all.scp all.ark")
    assert [value[0] for _, value in read_table("all.ark")] == list(range(1, 151))


def test_an_entry_costs_a_few_hundred_bytes(feats):
    dellk("merge", "feats.ark", "warm.scp")
    write("many.ark", b"".join(b"u%d \0BFV \4\0\0\0\0" % number for number in range(20_000)))
    tracemalloc.start()
    dellk("merge", "many.ark", "many.scp")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500


@pytest.mark.parametrize("target", ["some.scp", "some.ark"])
def test_keys_are_kept_in_the_order_of_the_shards(feats, target):
    dellk("merge", "--keys", write("keys", "utt07 x\nutt01 y\n"), "feats.ark", target)
    np.testing.assert_equal(list(read_table(target)), [(key, feats[key]) for key in ("utt01", "utt07")])
    assert Path("some.ark").exists() == (target == "some.ark")


def test_only_keys_that_failed_upstream_may_be_absent():
    with table_writer("a.ark", Record("vectors", failed={"b": "silent"})) as add:
        add("a", np.ones(2, "f4"))
    assert "lacks 1 keys" in refused("merge", "--keys", write("keys", "a\nb\n"), "a.ark", "out.scp")
    assert ": c;" in refused("merge", "--skip-failed", "--keys", write("more", "a\nb\nc\n"), "a.ark", "out.scp")
    dellk("merge", "--skip-failed", "--keys", "keys", "a.ark", "out.scp")
    assert list(dict(read_table("out.scp"))) == ["a"]


def test_folds_keep_the_lineage_that_they_share():
    from dellk.io.kaldi.table_writer import recorded_output

    for fold in "12":
        with recorded_output(fold, Record("scores", {"UBM": "u", "NAP": fold})) as file:
            file.write(f"m{fold} t 0.{fold}\n".encode())
    assert "NAP differs" in refused("merge", "1", "2", "all")
    dellk("merge", "--folds", "1", "2", "all")
    assert read_record("all").lineage == {"UBM": "u"} and scores_in("all") == {("m1", "t"): 0.1, ("m2", "t"): 0.2}


def test_each_foreign_score_file_has_its_own_layout():
    dellk("merge", write("a", "m t1 0.5\n"), write("b", "\ufeffmodel,test,score\r\nm,t2,0.25"), "all")
    assert scores_in("all") == {("m", "t1"): 0.5, ("m", "t2"): 0.25}


def test_a_piped_shard_is_copied(feats):
    dellk("merge", "ark:cat feats.ark |", "all.scp")
    np.testing.assert_equal(dict(read_table("all.scp")), feats)


class TestIndexes:
    @pytest.fixture(params=["all.scp", "feats.scp"])
    def index(self, request, feats):
        dellk("merge", "feats.ark", "all.scp")
        return request.param

    def test_an_archive_that_dellk_rewrote(self, feats, index):
        write_table("feats.ark", reversed(feats.items()))
        assert "has changed since" in refused("copy", index, "out.ark")

    def test_one_byte_in_the_middle_with_the_old_size_and_date(self, index):
        shutil.copy2("feats.ark", "before")
        content = bytearray(Path("feats.ark").read_bytes())
        content[len(content) // 2] ^= 1
        shutil.copystat("before", write("feats.ark", bytes(content)))
        assert "has changed since" in refused("copy", index, "out.ark")

    def test_an_archive_restored_from_a_copy(self, index):
        os.replace(shutil.copy("feats.ark", "copy"), "feats.ark")
        facts = json.loads(dellk("info", "--json", index).stdout)
        assert facts["entries"] == 12 and "files" not in facts
