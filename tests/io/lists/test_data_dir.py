"""Data directories from Python, and other toolkits' manifests in their place."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dellk.errors import DellkError
from dellk.io.lists.config import read_config
from dellk.io.lists.data_dir import read_data, read_part, read_utterances
from support import refused, write


def test_utterances_have_labels_and_samples(random):
    samples = (0.1 * random.standard_normal((16000, 2))).astype("f4")
    soundfile.write("a call.wav", samples, 8000, "FLOAT")
    write("data/wav.scp", "call a call.wav\n"), write("data/segments", "u1 call 0.5 1.5 1\nu2 call 1 -1 0\n")
    write("data/utt2spk", "u1 ann\nu2 bo\nu3 bo\n"), write("data/spk2gender", "ann Female\nbo M\n")
    write("data/utt2recording", "u2 monday\n")
    first, second, lost = read_data(Path("data"))
    assert (first.key, first.speaker, first.session, first.sex, first.seconds) == ("u1", "ann", "call", "f", 1)
    assert (second.session, second.sex, second.seconds) == ("monday", "m", None)
    assert first.read_audio()[1] == 8000
    np.testing.assert_array_equal(first.read_audio()[0], samples[4000:12000, 1])
    np.testing.assert_array_equal(second.read_audio()[0], samples[8000:, 0])
    with pytest.raises(DellkError, match="u3 has no audio"):
        lost.read_audio()


@pytest.mark.parametrize(
    "text",
    [
        "ID,duration,wav,start,stop,spk_id\na,3.0,x.wav,0,48000,ann\nb,3.0,x.wav,48000,96000,bo\n",
        "Made today\nid\tpath\toffset\tduration\na\tx.wav\t0\t3\nb\tx.wav\t3\t3\n",
        "utt;file;Start time (s);End time (s)\na;x.wav;0;3\nb;x.wav;3;6\n",
        "utt path begin_sample end_sample\na x.wav 0 3\nb x.wav 3 6\n",
        "id,wav,channel\na,x.wav,0\nb,x.wav,1\n",
    ],
)
def test_a_table_of_parts_of_files_is_no_wav_scp(text):
    with pytest.raises(DellkError, match=r"line [12]: .*part of each file.*segments"):
        read_utterances(write("wav.scp", text))


def test_other_columns_and_odd_ids_are_no_ranges():
    for text in ("ID,duration,wav,spk_id\nstart,3.0,x.wav,ann\n", "start x.wav\n"):
        assert [(found.key, found.source) for found in read_utterances(write("wav.scp", text))] == [("start", "x.wav")]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"audio_filepath": "a.wav", "duration": 1.0, "label": "ann"}\n' * 2, "NeMo"),
        ('{"key": "a", "spk": "ann", "wav": "a.wav"}\n' * 2, "WeSpeaker"),
        ('\ufeff\n{"id":"a","sources":[{"type":"file","source":"a.wav"}]}', "lhotse"),
        ('{\n  "a": {"wav": "a.wav"}\n}\n', "is JSON"),
        ('[{"path": "a.wav"}]', "is JSON"),
        (gzip.compress(b"{}"), "gzipped"),
    ],
)
def test_manifests_are_named(text, name):
    path = write("list.jsonl", text)
    assert name in refused("extract-mfcc", path, "out.ark")
    assert name in refused("eval", path, path)
    write("data/wav.scp", text), write("data/utt2spk", text)
    assert name in refused("validate", "data")


@pytest.mark.parametrize("name", ["wav.scp", "segments", "utt2spk"])
def test_an_empty_list_is_refused(name):
    write("data/wav.scp", "r a.wav\n"), write("data/segments", "u r 0 1\n"), write("data/utt2spk", "u ann\n")
    write(f"data/{name}", "")
    with pytest.raises(DellkError, match=name):
        read_data("data")


def test_a_pasted_no_break_space_parts_options():
    (setting,) = read_config(write("my.conf", 'mfcc_opts="--num-ceps\xa020"\n'))
    assert setting.value == "--num-ceps 20"


@pytest.mark.parametrize("other", ["ANN", "ann.", "\uff41nn"])
def test_labels_that_nearly_match_are_mentioned(other, caplog):
    write("data/utt2spk", f"u1 ann\nu2 {other}\nu3 bo\n")
    assert [utterance.speaker for utterance in read_data("data")] == ["ann", other, "bo"]
    assert "count as different labels" in caplog.text and other in caplog.text


def test_a_session_is_one_speakers_part_of_a_file_or_of_a_group():
    write("data/wav.scp", "r1 call.wav\nr2 call.wav\nr3 b.wav\nr4 c.wav\n")
    write("data/segments", "a1 r1 0 1\na2 r2 1 2\nb1 r1 2 3\nb2 r3 0 1\nb3 r4 0 1\n")
    write("data/utt2spk", "a1 ann\na2 ann\nb1 bo\nb2 bo\nb3 bo\nlost bo\n")
    write("data/utt2recording", "b2 monday\nb3 monday\n")
    sessions = {utterance.key: utterance.session for utterance in read_part("data")}
    assert sessions == {"a1": "a1", "a2": "a1", "b1": "b1", "b2": "b2", "b3": "b2"}


def test_reading_goes_on_past_the_lines_that_are_reported():
    write("data/wav.scp", "r a.wav\n"), write("data/utt2spk", "u1 ann\nu2 ann\nu3 ann\n")
    write("data/segments", "u1 r 0 1\nu2 r 2 1\nu3 other 0 1\n")
    problems = []
    assert [utterance.source for utterance in read_data("data", problems.append)] == ["a.wav", "", ""]
    assert [problem.partition(":")[0] for problem in problems] == ["data/segments, line 2", "data/segments, line 3"]


def test_pipes_conversions_and_augmented_copies_share_their_takes_session():
    sources = {
        "a": "x.WAV",
        "b": "./x.WAV.wav",
        "c": "sox -t wav x.WAV -t wav - speed 0.9 |",
        "d": "wav-reverberate --impulse-response=room.wav y.wav - |",
        "e": "noisy/y.wav",
        "f": "y.wav",
        "g": "sox -m noise.wav z.wav -t wav - |",
        "h": "sox -m noise.wav w.wav -t wav - |",
    }
    write("data/wav.scp", "".join(f"{key} {source}\n" for key, source in sources.items()))
    write("data/utt2spk", "".join(f"{key} ann\n" for key in sources)), write("data/utt2uniq", "d f\ne f\nf f\n")
    assert "".join(utterance.session for utterance in read_part("data")) == "aaadddgh"
    assert "".join(utterance.session for utterance in read_data("data")) == "abcfffgh"


@pytest.mark.parametrize("name", ["utt2spk", "wav.scp"])
@pytest.mark.parametrize(
    ("line", "problem"), [("u 4\tbo", "line 4: an id holds a space"), ('u4\t"bo\nde wit"', "line 4: expected")]
)
def test_one_odd_line_does_not_change_how_tabs_are_read(name, line, problem):
    clean = "u1\tann\nu2\tann\nu3\tbo\n"
    write("data/utt2spk", clean), write(f"data/{name}", f"{clean}{line}\nu5\tbo\n")
    with pytest.raises(DellkError, match=problem):
        read_data("data")
