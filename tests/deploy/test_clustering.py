"""The clustering of embeddings, and validate --model."""

import numpy as np
import pytest
import soundfile
from scipy.cluster.hierarchy import fcluster, linkage

from dellk.commands.data.voice_checks import problems_of
from dellk.deploy.clustering import SAME_VOICE, clusters, unit_rows, voices_among
from dellk.io.lists.data_dir import Utterance
from support import dellk, refused, write


def in_turn(count):
    return np.arange(count)[:, None] + [0, 1]


@pytest.mark.parametrize("count", [2, 7, 40])
def test_clusters_are_scipys(random, count):
    for cut in (-0.3, 0, 0.2, 0.9):
        units = unit_rows(random.standard_normal((count, 5)))
        expected = fcluster(linkage(units, "average", "cosine"), 1 - cut, "distance")
        found = clusters(units @ units.T, cut)
        np.testing.assert_array_equal(found.T @ found, expected[:, None] == expected)


@pytest.mark.parametrize("voices", [1, 2, 6])
@pytest.mark.parametrize(("shared", "noise"), [(0, 0.5), (0, 1.5), (1.3, 1)])
def test_voices_are_told_apart_whatever_they_share(random, voices, shared, noise):
    speakers = random.permutation(np.arange(72) % voices)
    vectors = random.standard_normal((voices, 400))[speakers] + noise * random.standard_normal((72, 400))
    found = voices_among(unit_rows(vectors + shared * random.standard_normal(400)), in_turn(72), 3, SAME_VOICE)
    assert len(found) == voices and found.sum() > 50
    assert all(len(set(speakers[group])) == 1 for group in found)


@pytest.mark.parametrize(("odd", "found"), [([], False), ([7], False), ([3, 4, 5], True), (range(0, 30, 2), True)])
@pytest.mark.parametrize("noise", [0.5, 1.5])
def test_a_second_voice_is_found_in_any_order_but_a_laugh_is_none(random, odd, found, noise):
    speakers = np.isin(np.arange(30), list(odd)).astype(int)
    vectors = random.standard_normal((2, 200))[speakers] + noise * random.standard_normal((30, 200))
    assert len(voices_among(unit_rows(vectors), in_turn(30), 2, 0.6)) == 1 + found


def test_planted_faults_are_found_among_thousands_of_utterances(random):
    voices = np.arange(3000) // 6
    voices[voices == 70] = 7
    voices[100] = 400
    vectors = random.standard_normal((500, 100))[voices] + 0.7 * random.standard_normal((3000, 100))
    changes = unit_rows(random.standard_normal((3000, 300)))
    vectors[2000], changes[2000] = vectors[2001] + 0.2, np.roll(changes[2001], 30)
    utterances = [Utterance(f"u{number}", "", f"s{number // 6}", f"u{number}") for number in range(3000)]
    copy, label, pair = problems_of(utterances, vectors.astype("f4"), changes)
    assert copy.startswith("u2000 and u2001 are copies")
    assert "u100 does not sound like its speaker s16, and is closest to s400" in label
    assert "s7 and s70 sound like one person" in pair


@pytest.mark.parametrize("speakers", ["a", "aa", "ab", "aab", "abcd"])
def test_tiny_and_unlabelled_corpora_have_no_findings(random, speakers):
    utterances = [Utterance(f"u{number}", "", speaker, f"u{number}") for number, speaker in enumerate(speakers)]
    vectors, changes = unit_rows(random.standard_normal((2 * len(speakers), 300))).reshape(2, -1, 300)
    assert list(problems_of(utterances, vectors, changes)) == []


def test_validate_hears_what_the_lists_hide(files, take):
    def part(name, labels):
        write(f"data/{name}/wav.scp", "".join(f"{key} {key}.wav\n" for key in labels))
        write(f"data/{name}/utt2spk", "".join(f"{key} {speaker}\n" for key, speaker in labels.items()))

    for speaker, number in np.ndindex(24, 4):
        soundfile.write(f"s{speaker}-{number}.wav", *take(100 + speaker, number))
    train = {f"s{speaker}-{number}": f"s{speaker}" for speaker, number in np.ndindex(22, 4)}
    test = {f"s{speaker}-{number}": f"s{speaker}" for speaker in (22, 23) for number in range(4)}
    part("train", train)
    part("test", test)
    write("data/trials", "s22-0 s22-1 target\ns22-0 s23-1 nontarget\n")
    assert "no errors" in dellk("validate", "--model", "adapted", "data").stderr

    samples, rate = take(105, 0)
    soundfile.write("copy.wav", samples[rate:] / 2, rate, "ULAW")
    for number in range(3):
        soundfile.write(f"new{number}.wav", *take(122, 4 + number))
    part("train", train | {"copy": "s5", "s1-0": "s9", "new0": "new", "new1": "new", "new2": "new"})
    message = refused("validate", "--model", "adapted", "data")
    assert "3 problems" in message and "s5-0 and copy are copies" in message
    assert "s1-0 does not sound like its speaker s9, and is closest to s1" in message
    assert "new and test/s22 sound like one person" in message
