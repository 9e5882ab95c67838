import numpy as np
import pytest
import python_speech_features as reference
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd
from dellk.frontend.finish import finish_features
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.resample import resampled
from dellk.io.kaldi.table_reader import read_table
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings


@pytest.fixture
def speech(random):
    return Voice.draw(random).speak(3, random).astype("f4")


@pytest.mark.parametrize(
    ("rate", "milliseconds", "nfft", "bands", "ceps"),
    [(8000, 25, 256, 24, 12), (16000, 25, 512, 40, 20), (48000, 25, 2048, 30, 19), (8000, 32, 256, 18, 17)],
)
def test_cepstra_match_python_speech_features(speech, rate, milliseconds, nfft, bands, ceps):
    settings = MfccSettings(sample_frequency=rate, frame_length=milliseconds, num_mel_bins=bands, num_ceps=ceps)
    ours, _ = Mfcc(settings)([speech])
    theirs = reference.mfcc(
        speech.astype(float),
        rate,
        milliseconds / 1000,
        0.01,
        ceps + 1,
        bands,
        nfft,
        100,
        rate / 2 - 200,
        winfunc=np.hamming,
    )
    assert len(theirs) - len(ours) in (0, 1)  # it pads a last frame
    np.testing.assert_allclose(ours, theirs[: len(ours), 1:], atol=2e-3)


@given(
    st.lists(st.integers(0, 6000), max_size=5),
    st.sampled_from([8000, 11025, 16000, 44100]),
    st.booleans(),
    st.booleans(),
)
def test_features_do_not_depend_on_where_blocks_end(cuts, rate, snip, kaldi):
    samples = np.random.default_rng(1).standard_normal(6000).astype("f4")
    front_end = FrontEnd(MfccSettings(snip_edges=snip, kaldi=kaldi), VadSettings(vad_range=0))
    blocks = np.split(samples, sorted(cuts))
    np.testing.assert_allclose(front_end.from_blocks(blocks, rate), front_end(samples, rate), atol=1e-3)


@given(
    st.integers(1, 3000), st.sampled_from([(16000, 8000), (44100, 8000), (8000, 16000), (11025, 8000), (7000, 8000)])
)
def test_resampling_matches_scipy(length, rates):
    samples = np.random.default_rng(length).standard_normal(length).astype("f4")
    ours = np.concatenate(list(resampled([samples], *rates)))
    np.testing.assert_allclose(ours, scipy.signal.resample_poly(samples, rates[1], rates[0]), atol=1e-5)


@pytest.mark.parametrize(("snip", "frames"), [(True, 142), (False, 144)])
def test_frame_counts_are_kaldis(random, snip, frames):
    assert (
        len(Mfcc(MfccSettings(sample_frequency=16000, snip_edges=snip))([random.standard_normal(23001)])[0]) == frames
    )


def test_rasta_is_the_published_filter_without_its_lag(random):
    cepstra = (10 + random.standard_normal((300, 4))).astype("f4")
    padded = np.vstack([cepstra - cepstra.mean(axis=0), np.zeros((2, 4))])
    expected = scipy.signal.lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], padded, axis=0)[2:]
    filtered = finish_features(cepstra, None, FinishSettings(delta_order=0, cmvn="none"))
    np.testing.assert_allclose(filtered, expected, atol=1e-4)


def test_deltas_match_kaldi(formats):
    (_, cepstra), (_, expected) = (
        next(read_table(formats / f"kaldi/golden/{name}.ark")) for name in ("mfcc", "mfcc_deltas")
    )
    np.testing.assert_allclose(
        finish_features(cepstra, None, FinishSettings(rasta_pole=0, cmvn="none")), expected, atol=1e-4
    )


def test_deltas_are_taken_before_silence_is_dropped(random):
    cepstra, voiced = random.standard_normal((50, 3)).astype("f4"), random.random(50) > 0.5
    finished = finish_features(cepstra, voiced, FinishSettings(rasta_pole=0, delta_order=1, cmvn="none"))
    np.testing.assert_allclose(finished[:, 3:], reference.delta(cepstra, 2)[voiced], atol=1e-5)


def test_default_features_are_36_standardised_columns(speech):
    features = FrontEnd()(speech, 8000)
    assert features.shape[1] == 36
    np.testing.assert_allclose([features.mean(axis=0), features.std(axis=0) - 1], 0, atol=1e-4)


@pytest.mark.parametrize("gain", [2.0**-12, 32768])
def test_features_do_not_depend_on_gain(speech, gain):
    padded = np.concatenate([np.zeros(4000, "f4"), speech])
    np.testing.assert_allclose(FrontEnd()(padded * gain, 8000), FrontEnd()(padded, 8000), atol=2e-3)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(8000), "silent"),
        (np.full(8000, 0.25), "silent"),
        (np.ones(10), "shorter than one frame"),
        (np.append(np.arange(8000.0), [np.nan] * 300), "NaN"),
        (np.ones((8000, 2)), "one channel"),
    ],
)
def test_unusable_audio_is_refused(samples, message):
    with pytest.raises(DellkError, match=message):
        FrontEnd()(samples, 8000)


def test_warping_keeps_each_columns_order_and_makes_it_normal(random):
    cepstra = random.exponential(size=(500, 3)).astype("f4")
    warped = finish_features(cepstra, None, FinishSettings(rasta_pole=0, delta_order=0, cmvn="warp"))
    expected = scipy.stats.norm.ppf((scipy.stats.rankdata(cepstra, axis=0) - 0.5) / 500)
    np.testing.assert_allclose(warped, expected, atol=1e-5)


def test_frames_shorter_than_a_vector(speech):
    settings = MfccSettings(
        sample_frequency=1000, frame_length=10, frequency_scale="linear", num_mel_bins=3, num_ceps=2
    )
    frames = speech[: len(speech) // 10 * 10].reshape(-1, 10)
    np.testing.assert_allclose(Mfcc(settings)([speech])[1], 10 * frames.var(axis=1), rtol=1e-3)


def test_linear_bands_are_evenly_spaced():
    bank = Mfcc(MfccSettings(frequency_scale="linear", num_mel_bins=15, low_freq=0, high_freq=0)).bank
    assert (bank.argmax(axis=1) * 8000 / 256).tolist() == list(range(250, 4000, 250))
