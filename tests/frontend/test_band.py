import json
import shutil

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, firwin, lfilter, resample_poly, sosfilt

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend.band import bandwidth
from dellk.frontend.features import FrontEnd, features_of_all
from dellk.frontend.resample import resampled
from dellk.io.audio import read_audio
from dellk.settings.frontend import MfccSettings
from dellk.training.survey import sample_rate_for
from support import dellk, need, refused, sh, shared, write

WIDE = MfccSettings(sample_frequency=16000)


@pytest.fixture
def narrow(random):
    return Voice.draw(random).speak(4, random).astype("f4")


@pytest.fixture
def wide(narrow, random):
    """The same voice at 16 kHz, with some hiss and a fricative now and then."""
    samples = resample_poly(narrow, 2, 1)
    bursts = 0.01 + 0.3 * (np.arange(len(samples)) % 12000 < 1200)
    return (samples + samples.std() * bursts * lfilter([1, -1], 1, random.standard_normal(len(samples)))).astype("f4")


def test_a_low_rate_is_refused(narrow):
    for front_ends in ([FrontEnd(WIDE)], [FrontEnd(), FrontEnd(WIDE)]):
        with pytest.raises(DellkError, match=r"nothing above 4000 Hz.*lower --sample-frequency"):
            list(features_of_all(front_ends, [narrow], 8000))


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -r 16000 up.wav",
        "sox a.wav -r 44100 up.flac",
        "ffmpeg -i a.wav -ar 16000 up.wav",
        "ffmpeg -i a.wav -ar 44100 up.mp3",
        "ffmpeg -i a.wav -ar 48000 up.m4a",
        "ffmpeg -i a.wav -ar 48000 -b:a 32k up.aac",
        "ffmpeg -i a.wav -ar 11025 up.wav",
        "ffmpeg -i a.wav -ar 16000 -b:a 24k up.opus",
    ],
)
def test_audio_that_was_upsampled_earlier_is_refused(narrow, command):
    need(shutil.which(command.split()[0]), f"{command.split()[0]} is not installed")
    soundfile.write("a.wav", narrow, 8000), sh(command)
    samples, rate = read_audio(command.split()[-1])
    assert bandwidth([samples], rate) == 4000
    with pytest.raises(DellkError, match="as if sampled at 8 kHz"):
        FrontEnd(WIDE)(samples, rate)
    assert len(FrontEnd()(samples, rate)) > 300


@pytest.mark.parametrize("blocks", [1, 7, 1000])
def test_dellks_own_upsampling_is_seen_in_blocks_of_any_size(narrow, blocks):
    samples = np.concatenate(list(resampled([narrow], 8000, 16000)))
    assert bandwidth(np.array_split(samples, blocks), 16000) == 4000


def test_wide_dull_and_telephone_audio_pass(narrow, wide):
    dull = sosfilt(butter(2, 2000, fs=16000, output="sos"), wide)
    assert bandwidth([wide], 16000) == bandwidth([dull], 16000) == 8000
    assert len(FrontEnd(WIDE)(dull, 16000)) > 300
    assert len(FrontEnd()(sosfilt(butter(12, [300, 3400], "band", fs=8000, output="sos"), narrow), 8000)) > 300


@pytest.mark.parametrize("cutoff", [5400, 6000, 7000])
def test_audio_that_is_low_passed_well_above_the_telephone_band_is_wideband_everywhere(wide, cutoff):
    cut = np.convolve(wide, firwin(255, cutoff, fs=16000)).astype("f4")
    assert sample_rate_for(np.array([bandwidth([cut], 16000)])) == 16000
    assert len(FrontEnd(WIDE)(cut, 16000)) > 300
    assert len(FrontEnd(WIDE)(resample_poly(cut, cutoff // 200, 40).astype("f4"), 2 * cutoff)) > 300


@pytest.mark.parametrize("gain", [2**-15, 1, 2**15])
def test_the_level_makes_no_difference(narrow, wide, gain):
    assert bandwidth([gain * wide], 16000) == 8000
    assert bandwidth([gain * resample_poly(narrow, 2, 1)], 16000) == 4000


def test_wideband_audio_stored_at_a_higher_rate_has_its_own_band(wide):
    assert bandwidth([resample_poly(wide, 3, 1)], 48000) == 8000


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(9000), np.ones(5), np.sin(np.arange(9000) / 5)])
def test_audio_that_says_nothing_of_its_channel_has_its_whole_band(samples):
    assert bandwidth([samples], 16000) == 8000


def test_allow_upsample_waives_the_check_and_leaves_the_lineage(narrow, wide):
    soundfile.write("narrow.wav", narrow, 8000), soundfile.write("wide.wav", wide, 16000)
    extract = "extract-mfcc", "--sample-frequency=16000"
    assert "--allow-upsample" in refused(*extract, write("narrow.scp", "n narrow.wav"), "n.ark")
    dellk(*extract, "--allow-upsample", "narrow.scp", "n.ark")
    dellk(*extract, write("wide.scp", "w wide.wav"), "w.ark")
    ours, theirs = (json.loads(dellk("info", "--json", name).stdout)["lineage"] for name in ("n.ark", "w.ark"))
    assert ours == theirs
    dellk("train-ubm", "--num-gauss", 2, "w.ark", "ubm")
    assert "nothing above 4000 Hz" in refused("extract-stats", "ubm", "narrow.scp", "stats.ark")


def test_slower_copies_pass(narrow):
    soundfile.write("a.wav", narrow, 8000)
    dellk("extract-mfcc", "--speed-change=0.4", write("wav.scp", "".join(f"u{i} a.wav\n" for i in range(6))), "f.ark")


def test_real_speech_has_its_band_until_it_is_cut():
    for path in sorted((shared("ocean16k") / "audio").glob("s000[15]/*.opus"))[::2]:
        samples = soundfile.read(path, dtype="f4")[0]
        assert bandwidth([samples], 16000) == 8000
        assert bandwidth([resample_poly(resample_poly(samples, 1, 2), 2, 1)], 16000) == 4000


def test_telephone_speech_that_a_call_recorder_stored_as_aac_is_narrowband():
    need(shutil.which("ffmpeg"), "ffmpeg is not installed")
    paths = sorted((shared("libri8k") / "audio").glob("*.opus"))[::30][:12]
    soundfile.write("a.wav", np.concatenate([soundfile.read(path, 32000, 16000)[0] for path in paths]), 8000)
    sh("ffmpeg -i a.wav -ar 48000 call.m4a")
    clips = np.array_split(read_audio("call.m4a")[0], len(paths))
    assert {bandwidth([clip], 48000) for clip in clips} == {4000}
