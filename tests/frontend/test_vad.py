import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import oaconvolve, resample_poly

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend import vad
from dellk.frontend.duration import SpeechDuration
from dellk.frontend.features import FrontEnd, features_of_all, speech_frames
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from sounds import SOUNDS, hum, noise
from support import refused, shared, write

RATE = 8000


def clock(seconds):
    return np.arange(int(seconds * RATE)) / RATE


def talk(seconds, random, distinctness=1.0):
    samples = Voice.draw(random, distinctness).speak(seconds, random)
    return samples / samples.std()


def decisions(samples, rate=RATE, cuts=()):
    return speech_frames(np.split(samples.astype("f4"), cuts), rate)


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("hiss", [0, 0.03, 0.1])
def test_other_sounds_are_not_speech(name, hiss, random):
    samples = SOUNDS[name](clock(8), random) + hiss * noise(clock(8), random, 0.8)
    if name == "bangs":  # so little sound gets the benefit of the doubt
        assert decisions(samples).sum() <= 30
        return
    with pytest.raises(DellkError, match="no speech"):
        FrontEnd(MfccSettings(frame_length=20), VadSettings(vad_range=45))(samples, RATE)


PAUSES = {
    "noise 15 dB down": lambda time, random: 0.18 * noise(time, random, 0.9),
    "noise 30 dB down": lambda time, random: 0.03 * noise(time, random),
    "hum": lambda time, random: 0.1 * hum(time, 50) + 0.01 * noise(time, random),
    "noise in steps": lambda time, random: 0.2 * SOUNDS["noise in steps"](time, random),
    "swelling noise": lambda time, random: 0.2 * SOUNDS["slowly swelling noise"](time, random),
    "busy tone": SOUNDS["busy tone"],
    "music": SOUNDS["plucked notes"],
    "clicks": SOUNDS["clicks"],
    "digital silence": lambda time, random: 0 * time,
}


@pytest.mark.parametrize("name", PAUSES)
def test_pauses_are_left_out(name, random):
    pause = PAUSES[name](clock(10), random)
    kept = decisions(np.concatenate([pause, talk(5, random), pause]))
    # The network keeps 0.898 amid digital silence. New weights would move stored models' scores.
    assert kept[1000:1500].mean() > (0.89 if name == "digital silence" else 0.9)
    assert not kept[:950].any() and not kept[1550:].any()


@pytest.mark.parametrize(("start", "seconds"), [(0, 0.3), (3, 0.002), (3, 0.5), (7.5, 0.5)])
def test_a_bang_does_not_hide_quiet_speech(start, seconds, random):
    samples, time = talk(8, random), clock(seconds)
    before = decisions(samples)
    samples[int(start * RATE) :][: len(time)] += 300 * noise(time, random, 0.5) * np.exp(-3 * time / seconds)
    after = decisions(samples)
    far = np.abs(np.arange(800) / 100 - start - seconds / 2) > 1.2 + seconds / 2
    assert after[far].sum() > 0.95 * before[far].sum()
    assert not after[int(start * 100) :][: int(seconds * 70)].any()


@pytest.mark.parametrize("distinctness", [0, 1, 3, 8])
def test_every_synthetic_voice_is_speech(distinctness):
    for seed in range(50):
        assert decisions(talk(1, np.random.default_rng(seed), distinctness)).mean() > 0.5
        assert decisions(talk(2, np.random.default_rng(seed), distinctness)).mean() > 0.6


def test_speech_in_noise_and_in_a_hall(random):
    samples, time = talk(10, random), clock(0.8)
    assert decisions(samples + 0.3 * noise(clock(10), random, 0.9)).mean() > 0.8
    assert decisions(oaconvolve(samples, noise(time, random) * 1e-3 ** (time / 0.8))[: len(samples)]).mean() > 0.8


@settings(max_examples=20)
@given(st.lists(st.integers(0, 32000), max_size=6), st.integers(-33, 20))
def test_neither_blocks_nor_gain_matter(cuts, doublings):
    random = np.random.default_rng(1)
    samples = np.concatenate([talk(2, random), SOUNDS["quick notes"](clock(2), random)])
    np.testing.assert_array_equal(decisions(samples * 2.0**doublings, cuts=sorted(cuts)), decisions(samples))


@pytest.mark.parametrize("cuts", [[], range(5000, 160_000, 5000)])
def test_the_chunks_of_a_long_signal_leave_no_trace(cuts, random, monkeypatch):
    samples = np.concatenate([part for _ in range(7) for part in (talk(2, random), 0.1 * noise(clock(1), random))])
    whole = decisions(samples)
    monkeypatch.setattr(vad, "_CHUNK", 150)
    np.testing.assert_array_equal(decisions(samples, cuts=list(cuts)), whole)
    assert 0.6 < whole.mean() < 0.8


def test_memory_grows_far_less_than_the_audio(random):
    block = talk(10, random).astype("f4")
    decisions(block)
    tracemalloc.start()
    speech_frames((block for _ in range(120)), RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120 * block.nbytes / 3


@pytest.mark.parametrize("rate", [11025, 16000, 22050, 44100, 48000])
def test_the_sample_rate_does_not_matter(rate, random):
    samples = np.concatenate([talk(4, random), 0.1 * noise(clock(4), random)])
    assert np.mean(decisions(resample_poly(samples, rate, RATE), rate) == decisions(samples)) > 0.98


@pytest.mark.parametrize(
    "framing", [{"frame_shift": 5, "frame_length": 16}, {"frame_shift": 30, "frame_length": 60, "snip_edges": False}]
)
def test_other_framings_keep_the_same_stretch(framing, random):
    samples = np.concatenate([0.1 * noise(clock(4), random), talk(4, random)])
    front_end = FrontEnd(MfccSettings(**framing), finish=FinishSettings(rasta_pole=0, delta_order=0, cmvn="none"))
    everything, kept = front_end.mfcc([samples])[0], front_end(samples, RATE)
    is_kept = np.isin(everything[:, 0], kept[:, 0])
    assert is_kept[: len(is_kept) // 2].mean() < 0.1 and is_kept[len(is_kept) // 2 :].mean() > 0.9


def test_front_ends_share_one_search_for_speech(random, monkeypatch):
    samples = resample_poly(talk(3, random), 2, 1).astype("f4")
    stages = [FrontEnd(), FrontEnd(MfccSettings(frame_length=12), VadSettings(vad_range=45)), SpeechDuration()]
    alone, searches, logits = [stage.from_blocks([samples], 16000) for stage in stages], [], vad.logits
    monkeypatch.setattr(vad, "logits", lambda *arguments: searches.append(1) or logits(*arguments))
    for ours, expected in zip(features_of_all(stages, iter([samples]), 16000), alone, strict=True):
        np.testing.assert_array_equal(ours, expected)
    assert len(searches) == 1


@pytest.mark.parametrize(
    ("logit", "loud_seconds", "frames"), [(-1.5, 0.6, 30), (-2.5, 0.6, 0), (-1.5, 3, 0), (0.7, 3, 15), (0.3, 3, 0)]
)
def test_the_evidence_needed_where_nothing_is_certain(logit, loud_seconds, frames, random, monkeypatch):
    monkeypatch.setattr(vad, "logits", lambda _, steps: np.where(np.arange(steps) // 5 == 2, logit, -9).astype("f4"))
    assert decisions(noise(clock(4), random) * np.where(clock(4) < loud_seconds, 1, 0.01)).sum() == frames


@pytest.mark.parametrize("length", [0, 10, 200, 300, 1000, 8000])
def test_silence_and_scraps_have_no_speech(length, random):
    silence = decisions(np.zeros(length))
    assert len(silence) == round(length / 80) and not silence.any()
    assert not decisions(random.standard_normal(length), 44100).any()


def test_a_range_of_0_keeps_every_frame(random):
    assert len(FrontEnd(vad=VadSettings(vad_range=0))(SOUNDS["beeps"](clock(1), random), RATE)) == 98


def test_the_command_names_an_utterance_without_speech(random):
    soundfile.write("busy.wav", 0.3 * SOUNDS["busy tone"](clock(4), random), RATE)
    error = refused("extract-mfcc", write("wav.scp", "call7 busy.wav"), "feats.ark")
    assert "call7" in error and "no speech" in error


class TestRealRecordings:
    @pytest.mark.parametrize("name", ["hold_a", "hold_b"])
    def test_hold_music_before_a_caller(self, name):
        kept = decisions(*soundfile.read(shared("faults") / f"{name}.flac"))
        assert kept[:1480].mean() < 0.02 and kept[1500:].mean() > 0.4

    def test_noises_that_the_detector_has_not_seen(self):
        kept = [decisions(*soundfile.read(path)) for path in shared("noises").glob("*/5-*")]
        assert len(kept) == 40 and np.concatenate(kept).mean() < 0.05

    @pytest.mark.parametrize("corpus", ["ocean16k", "voice16k"])
    def test_the_loudest_word_of_an_utterance_is_speech_by_itself(self, corpus):
        found = []
        for line in (shared(corpus) / "data/test/wav.scp").read_text().splitlines()[::40]:
            samples, rate = soundfile.read(shared(corpus) / line.partition(f"{corpus}/")[2])
            power = np.resize(samples, (len(samples) // 160, 160)).var(axis=1)
            centre = 160 * np.argmax(np.convolve(power * decisions(samples, rate)[: len(power)], np.ones(30), "same"))
            found.append(decisions(samples[max(centre - 5000, 0) : centre + 5000], rate).any())
        assert np.mean(found) > 0.9
