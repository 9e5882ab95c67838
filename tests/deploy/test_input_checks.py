"""Only speech from one voice is decided on, at any level and of any length."""

import json
import tracemalloc

import numpy as np
import pytest
import soundfile

import dellk as api
from dellk.deploy.audio import excerpt
from support import dellk, refused


def joined(*audio):
    return np.concatenate([samples for samples, _ in audio]), audio[0][1]


def music(seconds, rate):
    """Decaying chords with harmonics, two to a second."""
    time, random = np.arange(rate // 2) / rate, np.random.default_rng(0)
    pitches = 220 * 2 ** (random.choice([0, 2, 4, 7, 9, 12], (2 * seconds, 3, 1)) / 12) * np.arange(1, 5)
    chords = (np.sin(2 * np.pi * pitches[..., None] * time) / np.arange(1, 5)[:, None]).sum(axis=(1, 2))
    return (0.08 * chords * np.exp(-3 * time) + random.normal(0, 0.003, chords.shape)).ravel().astype("f4"), rate


def test_shared_music_is_not_speech(adapted, take):
    hold = joined(music(15, 8000), (np.zeros(4000, "f4"), 8000))
    first, same, other = (adapted.embed(joined(hold, take(*who))) for who in ((200, 0), (200, 1), (201, 0)))
    assert first.speech[0] < 12.5
    assert adapted.compare(first, same) and not adapted.compare(first, other)


def test_strangers_do_not_pass_on_a_shared_prompt(adapted, take):
    prompt = take(213, 0)
    calls = [adapted.embed(joined(prompt, take(speaker, 0))) for speaker in range(200, 208)]
    speakers = [adapted.enroll([call], trust=True) for call in calls]
    passed = [[bool(adapted.verify(speaker, call)) for call in calls] for speaker in speakers]
    assert not np.any(passed & ~np.eye(len(calls), dtype=bool))
    with pytest.raises(api.DellkError, match="several voices"):
        adapted.enroll(calls[:1])
    verdict = adapted.verify(speakers[0], calls[1])
    assert verdict.decision == "undecided" and "several voices" in verdict.reason


def test_files_of_one_voice_are_not_taken_for_several(adapted, take):
    files = [take(speaker, 0, seconds) for speaker in range(200, 212) for seconds in (8, 24)]
    assert sum(adapted.embed(audio).several_voices for audio in files) <= 1


def test_a_call_with_a_little_of_an_enrolled_voice_is_undecided(adapted, take):
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann", [take(200, 0, 24)])
        found = gallery.identify(joined(take(201, 0), take(200, 1), take(201, 0)))
    assert found.decision == "undecided" and "several voices" in found.reason


def test_files_of_two_voices_are_refused_by_name(files):
    assert "the voice in 1-0.wav differs" in refused("enroll", "adapted", "0-0.wav", "1-0.wav", "0-1.wav", "speaker")
    dellk("enroll", "--name", "Ann", "adapted", "0-0.wav", "g")
    assert "the voice in 1-0.wav differs" in refused("enroll", "--add", "--name", "Ann", "adapted", "1-0.wav", "g")
    assert dellk("gallery", "g").stdout.split("\t")[:2] == ["Ann", "1"]
    dellk("enroll", "--trust", "adapted", "0-0.wav", "1-0.wav", "speaker")


@pytest.mark.parametrize("rate", [8000, 44100])
def test_heavy_clipping_on_either_side_is_out_of_the_domain(adapted, take, rate):
    from scipy.signal import resample_poly

    def clipped(samples, _):
        return np.clip(resample_poly(samples, rate, 8000) * 2 / samples.std(), -1, 1).astype("f4") / 4, rate

    for sides in ((clipped(*take(200, 0)), take(200, 1)), (take(200, 0), clipped(*take(200, 1)))):
        verdict = adapted.compare(*sides, threshold=-99)
        assert verdict.decision == "undecided" and "clipped" in verdict.reason


@pytest.mark.parametrize("gain", [32768.0**-2, 32768.0**-1, 0.03, 32768.0])
def test_the_level_makes_no_difference(adapted, take, gain):
    for test in (take(200, 1), take(201, 0)):
        sides = take(200, 0), test
        usual, scaled = adapted.compare(*sides), adapted.compare(*((samples * gain, rate) for samples, rate in sides))
        assert scaled.decision == usual.decision and scaled.score == pytest.approx(usual.score, abs=0.3)


def test_memory_does_not_grow_with_a_files_length(take):
    samples, rate = take(200, 0, 24)

    def peak(repeats):
        tracemalloc.start()
        kept = excerpt((samples * (1 + number / repeats) for number in range(repeats)), rate, max_seconds=60)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 30 * rate <= len(kept) <= 60 * rate and kept[-10 * rate :].std() > 1.4 * kept[: 10 * rate].std()
        return size

    assert peak(100) < 1.3 * peak(10)


def test_a_long_file_is_enrolled_from_a_bounded_excerpt(files, take):
    samples, rate = take(200, 0, 24)
    soundfile.write("long.wav", np.tile(samples[: int(23.3 * rate)], 40), rate)
    dellk("enroll", "--name", "Ann", "adapted", "long.wav", "g")
    assert 120 < json.loads(dellk("gallery", "--json", "g").stdout)["seconds"] <= 360
    assert dellk("identify", "adapted", "g", "0-1.wav").stdout.split("\t")[1] == "accept"
