import numpy as np
import pytest
import scipy.ndimage
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import oaconvolve, resample_poly

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd, speech_in
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.vad import _spread, find_speech
from dellk.settings.frontend import MfccSettings, VadSettings
from sounds import SOUNDS, hum, noise
from support import refused, shared, write

RATE = 8000


def clock(seconds):
    return np.arange(int(seconds * RATE)) / RATE


def talk(seconds, random):
    samples = Voice.draw(random).speak(seconds, random)
    return samples / samples.std()


def decisions(samples, cuts=(), **settings):
    mfcc = Mfcc(MfccSettings(**settings))
    mfcc(np.split(samples.astype("f4"), cuts), listener := mfcc.spectra.listener())
    return find_speech(listener.cues(), 45)


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("hiss", [0, 0.003, 0.03])
def test_other_sounds_are_not_speech(name, hiss, random):
    samples = (SOUNDS[name](clock(8), random) + hiss * noise(clock(8), random, 0.8)).astype("f4")
    assert speech_in([samples], RATE)[0] == 0
    with pytest.raises(DellkError, match="no speech"):
        FrontEnd(MfccSettings(frame_length=20), VadSettings(vad_range=45))(samples, RATE)


PAUSES = {
    "noise 15 dB down": lambda time, random: 0.18 * noise(time, random, 0.9),
    "noise 30 dB down": lambda time, random: 0.03 * noise(time, random),
    "hum": lambda time, random: 0.1 * hum(time, 50) + 0.01 * noise(time, random),
    "noise in steps": lambda time, random: 0.2 * SOUNDS["noise in steps"](time, random),
    "swelling noise": lambda time, random: 0.2 * SOUNDS["slowly swelling noise"](time, random),
    "busy tone": SOUNDS["busy tone"],
    "clicks": SOUNDS["clicks"],
    "digital silence": lambda time, random: 0 * time,
}


@pytest.mark.parametrize("name", PAUSES)
def test_pauses_are_left_out(name, random):
    pause = PAUSES[name](clock(10), random)
    kept = decisions(np.concatenate([pause, talk(5, random), pause]))
    assert kept[1000:1500].mean() > 0.9
    assert kept[:1000].sum() + kept[1500:].sum() < 0.08 * 2000 and not kept[:880].any() and not kept[1620:].any()


@pytest.mark.parametrize(("start", "seconds"), [(0, 0.3), (3, 0.002), (3, 0.5), (7.5, 0.5)])
def test_a_bang_does_not_hide_quiet_speech(start, seconds, random):
    samples, time = talk(8, random), clock(seconds)
    before = decisions(samples)
    samples[int(start * RATE) :][: len(time)] += 300 * noise(time, random, 0.5) * np.exp(-3 * time / seconds)
    after = decisions(samples)
    assert after.sum() > 0.95 * before.sum() - 100 * seconds
    assert not after[int(start * 100) :][: max(int(seconds * 70), 1)].any()


@pytest.mark.parametrize("seed", range(20))
def test_one_second_is_enough(seed):
    assert decisions(talk(1, np.random.default_rng(seed))).mean() > 0.5


def test_speech_in_noise_and_in_a_hall(random):
    samples, time = talk(10, random), clock(0.8)
    assert decisions(samples + 0.5 * noise(clock(10), random, 0.9)).mean() > 0.8
    assert decisions(oaconvolve(samples, noise(time, random) * 1e-3 ** (time / 0.8))[: len(samples)]).mean() > 0.9


@given(st.lists(st.integers(0, 32000), max_size=6), st.integers(-24, 20))
def test_neither_blocks_nor_gain_matter(cuts, doublings):
    random = np.random.default_rng(1)
    samples = np.concatenate([talk(2, random), SOUNDS["quick notes"](clock(2), random)])
    np.testing.assert_array_equal(decisions(samples * 2.0**doublings, sorted(cuts)), decisions(samples))


@pytest.mark.parametrize(
    "settings",
    [
        {"sample_frequency": 16000},
        {"sample_frequency": 48000, "window_type": "povey"},
        {"frame_shift": 5, "frame_length": 16, "preemphasis_coefficient": 0},
        {"frame_shift": 30, "frame_length": 60, "snip_edges": False},
    ],
)
def test_other_front_ends_find_the_same_speech(settings, random):
    samples = np.concatenate([talk(4, random), 0.1 * noise(clock(4), random)])
    kept = decisions(resample_poly(samples, settings.get("sample_frequency", RATE) // RATE, 1), **settings)
    assert kept[: len(kept) // 2].mean() > 0.9 and kept[len(kept) // 2 :].mean() < 0.1


@pytest.mark.parametrize("length", [0, 10, 200, 300, 1000, 8000])
def test_silence_and_scraps_have_no_speech(length, random):
    assert speech_in([np.zeros(length, "f4")], RATE)[0] == 0
    assert speech_in([random.standard_normal(length).astype("f4")], 44100)[0] == 0


def test_a_range_of_0_keeps_every_frame(random):
    assert len(FrontEnd(vad=VadSettings(vad_range=0))(SOUNDS["beeps"](clock(1), random), RATE)) == 98


@given(st.lists(st.integers(0, 99), min_size=1, max_size=60), st.integers(1, 20))
def test_spread_is_scipys_minimum_filter(values, reach):
    expected = scipy.ndimage.minimum_filter1d(values, 2 * reach + 1, mode="nearest")
    np.testing.assert_array_equal(_spread(np.array(values), reach, np.minimum), expected)


def test_the_command_names_an_utterance_without_speech(random):
    soundfile.write("busy.wav", 0.3 * SOUNDS["busy tone"](clock(4), random), RATE)
    error = refused("extract-mfcc", write("wav.scp", "call7 busy.wav"), "feats.ark")
    assert "call7" in error and "no speech" in error


class TestRealRecordings:
    @pytest.mark.parametrize("name", ["pause_one", "pause_other"])
    def test_a_noisy_pause(self, name):
        kept = decisions(soundfile.read(shared("faults") / f"{name}.flac")[0])
        assert kept[:1500].sum() > 900 and not kept[1530:].any()

    def test_a_bang(self):
        assert 1000 < len(FrontEnd()(*soundfile.read(shared("faults") / "quiet_with_bang.flac"))) < 1160

    @pytest.mark.parametrize("name", ["busy_tone_0", "busy_tone_1"])
    def test_a_busy_tone(self, name):
        with pytest.raises(DellkError, match="no speech"):
            FrontEnd()(*soundfile.read(shared("faults") / f"{name}.flac"))

    def test_short_utterances_of_children_and_adults_at_16_khz(self):
        front_end = FrontEnd(MfccSettings(sample_frequency=16000))
        for line in (shared("ocean16k") / "data/train/wav.scp").read_text().splitlines()[::60]:
            samples, rate = soundfile.read(shared("ocean16k") / line.partition("ocean16k/")[2], dtype="f4")
            energies = front_end.mfcc([samples])[1]
            assert len(front_end(samples, rate)) > (energies > energies.max() / 30).sum()
