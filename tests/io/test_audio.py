import contextlib
import io
import shlex
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd
from dellk.frontend.resample import resampled
from dellk.io.audio import read_audio
from dellk.io.kaldi.table_reader import read_table
from support import dellk, mutations, refused, sh, write


def encoded(samples, rate=8000, file_format="WAV", subtype=None):
    with io.BytesIO() as buffer:
        soundfile.write(buffer, samples, rate, subtype, format=file_format)
        return buffer.getvalue()


@pytest.fixture(scope="module")
def speech():
    random = np.random.default_rng(0)
    return (np.round(Voice.draw(random).speak(8, random) * 32767) / 32768).astype("f4")


def extracted(*arguments):
    dellk("extract-mfcc", *arguments, "feats.ark")
    return dict(read_table("feats.ark"))


def test_every_lossless_encoding_has_one_scale(speech):
    forms = [("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")]
    for i, form in enumerate([*forms, ("FLAC", None), ("NIST", None), ("RF64", None)]):
        write(f"my audio/{i}.wav", encoded(speech, 8000, *form))
    found = extracted(
        "--use-energy",
        "--cmvn=none",
        "--rasta-pole=0",
        write("wav.scp", "".join(f"u{i} my audio/{i}.wav\n" for i in range(8))),
    )
    for features in found.values():
        np.testing.assert_allclose(features, found["u0"], atol=1e-3)
    assert 15 < found["u0"][:, 0].max() < 26  # log energy on Kaldi's scale


@pytest.mark.parametrize("channels", [1, 3])
def test_16_bit_wav_is_read_as_libsndfile_reads_it(random, monkeypatch, channels):
    monkeypatch.setattr("dellk.io.audio.wav.BLOCK_SAMPLES", 100)
    whole = encoded(random.integers(-32768, 32768, (1001, channels), np.int16), 22050)
    for extra in b"", b"LIST\3\0\0\0odd\0", b"junk" + struct.pack("<I", 5000) + bytes(5000):
        content = whole[:36] + extra + whole[36:]
        expected = soundfile.read(io.BytesIO(content), dtype="f4", always_2d=True)[0]
        np.testing.assert_equal(read_audio(content, channels - 1), (expected[:, -1], 22050))


def test_lossy_codecs_and_mixed_rates_in_one_list(speech):
    wide = {rate: np.concatenate(list(resampled([speech], 8000, rate))) for rate in (16000, 44100, 48000)}
    files = {
        "plain": encoded(speech),
        "ulaw": encoded(speech, 8000, "NIST", "ULAW"),
        "alaw": encoded(speech, 8000, "WAV", "ALAW"),
        "flac": encoded(wide[44100], 44100, "FLAC"),
        "mp3": encoded(wide[44100], 44100, "MP3"),
        "vorbis": encoded(wide[16000], 16000, "OGG", "VORBIS"),
        "opus": encoded(wide[48000], 48000, "OGG", "OPUS"),
    }
    found = extracted(
        "--vad-range=0", write("wav.scp", "".join(f"{key} {write(key, data)}\n" for key, data in files.items()))
    )
    for features in found.values():
        assert np.corrcoef(features.ravel(), found["plain"].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFEFFF, 0xFFFFFFFE, 0xFFFFFFFF])
def test_bogus_sizes_are_read_to_the_end(speech, size):
    whole = encoded(speech)
    write("bogus.wav", whole[:4] + struct.pack("<I", size) + whole[8:40] + struct.pack("<I", size) + whole[44:])
    found = extracted(write("wav.scp", "file bogus.wav\npipe cat bogus.wav | cat|\n"))
    np.testing.assert_equal(found, dict.fromkeys(found, FrontEnd()(speech, 8000)))


def test_a_chunk_after_the_data_is_not_audio(speech):
    assert len(read_audio(write("a.wav", encoded(speech) + b"LIST" + struct.pack("<I", 4000) + bytes(4000)))[0]) == len(
        speech
    )


@pytest.mark.parametrize(
    "form", [("WAV",), ("NIST",), ("FLAC",), ("OGG", "OPUS"), ("OGG", "VORBIS"), ("MP3",), ("AIFF",), ("RF64",)]
)
def test_truncated_audio_is_refused(speech, form):
    whole = encoded(speech, 8000, *form)
    error = refused("extract-mfcc", write("wav.scp", f"utt7 {write('cut', whole[: len(whole) * 2 // 3])}"), "out.ark")
    assert "utt7" in error and "truncated" in error


def test_channels_are_never_guessed(speech):
    write("call.sph", encoded(np.stack([speech, speech[::-1]], axis=1), 8000, "NIST"))
    write("data/wav.scp", "call call.sph\n")
    assert "2 channels; choose one" in refused("extract-mfcc", "data", "out.ark")
    assert "has 2" in refused("extract-mfcc", "--channel", 2, "data", "out.ark")
    side_b = FrontEnd()(speech[::-1], 8000)
    np.testing.assert_array_equal(extracted("--channel", "B", "data")["call"], side_b)
    write("data/segments", "a call 0 -1 0\nb call 0 -1 1\n")
    np.testing.assert_equal(extracted("data"), {"a": FrontEnd()(speech, 8000), "b": side_b})


def test_segments_keep_their_order_and_each_recording_is_decoded_once(speech, monkeypatch):
    monkeypatch.setattr("dellk.io.audio.wav.BLOCK_SAMPLES", 5000)
    write("a.wav", encoded(speech))
    write("data/wav.scp", "r1 echo >>calls; cat a.wav |\nr2 a.wav\n")
    spans = {"e": ("r1", 5, -1), "d": ("r2", 0, 2), "c": ("r1", 0.00007, 6), "b": ("r2", 7, 8.0004), "a": ("r1", 1, 3)}
    write("data/segments", "".join(f"{key} {name} {start} {end}\n" for key, (name, start, end) in spans.items()))
    found = extracted("data")
    assert list(found) == list(spans) and Path("calls").read_text() == "\n"
    for key, (_, start, end) in spans.items():
        np.testing.assert_allclose(
            found[key],
            FrontEnd()(speech[round(start * 8000) : None if end < 0 else round(end * 8000)], 8000),
            atol=1e-3,
        )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("u r 1 9", "ends at 8.00 s"),
        ("u r 20 -1", "ends at 8.00 s"),
        ("u r 3 2", "line 1"),
        ("u r 0 nan", "line 1"),
        ("u r 0,5 2", "line 1"),
        ("u other 0 2", "not in wav.scp"),
        ("u r 0 2\nu r 2 4", "already on line 1"),
    ],
)
def test_bad_segments(speech, line, message):
    write("data/wav.scp", f"r {write('a.wav', encoded(speech))}"), write("data/segments", line)
    assert message in refused("extract-mfcc", "data", "out.ark")


def test_all_failures_are_listed_and_skipping_is_explicit(speech):
    (
        write("a.wav", encoded(speech)),
        write("silent.wav", encoded(np.zeros(8000))),
        write("tiny.wav", encoded(speech[:9])),
    )
    reasons = {
        "late cat a.wav; echo oops >&2; exit 3 |": "status 3 (oops)",
        "executed ./a.wav |": "`./a.wav` exited with status 126",
        "dead false | cat a.wav - |": "status 1",
        "quiet silent.wav": "silent",
        "short tiny.wav": "shorter than one frame",
        "gone nowhere.wav": "No such file",
        "text wav.scp": "cannot decode",
    }
    write("wav.scp", "\n".join(["good a.wav", *reasons]))
    error = refused("extract-mfcc", "wav.scp", "feats.ark")
    for line, reason in reasons.items():
        assert any(said.startswith(f"  {line.split()[0]}:") and reason in said for said in error.splitlines())
    assert list(extracted("--skip-failed", "wav.scp")) == ["good"]
    assert list(extracted("scp,p:wav.scp")) == ["good"]
    assert "quiet" in dellk("info", "feats.ark").stdout


def test_pipes_cannot_eat_the_list_on_standard_input(speech):
    write("a.wav", encoded(speech))
    sh("dellk extract-mfcc --threads 1 scp:- feats.ark", input="a cat >/dev/null; cat a.wav |\nb a.wav\n")
    assert list(dict(read_table("feats.ark"))) == ["a", "b"]


@pytest.mark.parametrize("limit", [1, 4, 6, 7, 9])
def test_a_limit_is_met_exactly(speech, limit):
    write("wav.scp", "".join(f"u{i} {write(f'{i}.wav', encoded(speech[:16000]))}\n" for i in range(7)))
    assert len(extracted("--limit", limit, "wav.scp")) == min(limit, 7)


def test_a_kaldi_mfcc_conf(speech):
    conf = "--sample-frequency=8000 \n--frame-length=20 # ms\n--low-freq=20\n--high-freq=3700\n"
    conf += "--num-ceps=20\n--snip-edges=false\n"
    write("mfcc.conf", conf + "--use_energy=true\n--dither=0\n--allow-downsample=true\n--num-mel-bins=23\n")
    found = extracted(
        "--vad-range=0", "--kaldi=false", "--config=mfcc.conf", write("wav.scp", f"u {write('a.wav', encoded(speech))}")
    )
    assert found["u"].shape == (800, 60)


@given(
    mutations([encoded(np.linspace(0, 1, 20), 8000, name) for name in ("WAV", "NIST", "FLAC")]),
    st.sampled_from([None, 0]),
)
def test_damaged_audio_is_read_or_refused(content, channel):
    with contextlib.suppress(DellkError):
        assert read_audio(write("fuzzed", content), channel)[0].ndim == 1


class TestSampleFiles:
    @pytest.mark.parametrize(
        "name", ["1pcle_shn", "1pcbe_shn", "2pcle_shn", "2pcbe_shn", "1ulaw_shn", "2ulaw_shn", "2alaw", "2ulaw"]
    )
    def test_sphere_is_bit_exact(self, formats, name):
        expected, _ = soundfile.read(
            formats / f"sphere/expected/123_{name.removesuffix('_shn')}.wav", dtype="f4", always_2d=True
        )
        for channel in range(int(name[0])):
            samples, rate = read_audio(formats / f"sphere/123_{name}.sph", channel)
            assert rate == 20000
            np.testing.assert_array_equal(samples, expected[:, channel])

    def test_truncated_shorten_is_refused(self, formats):
        with pytest.raises(DellkError, match="shorten"):
            read_audio(write("cut.sph", (formats / "sphere/123_1ulaw_shn.sph").read_bytes()[:6000]))

    def test_sphere_channels(self, formats):
        sums = [read_audio(formats / "sphere/lhotse_stereo.sph", side)[0].sum(dtype=float) * 32768 for side in (0, 1)]
        assert sums == [95996000, 159996000]

    @pytest.mark.parametrize(
        ("pattern", "frames", "channels", "peak"),
        [
            ("*2ch-32bit-float-?e.wav", 441, 2, 0.799998),
            ("*1ch-4bytes*.wav", 4410, 1, 0.704996),
            ("*wavex.wav", 480, 2, 0.8),
            ("*24bit.wav", 5, 3, 1.0),
            ("*12bit.wav", 9, 4, 1.0),
            ("*ulaw.wav", 9, 1, 0.886597),
            ("*1byteu.wav", 800, 2, 0.710938),
            ("*8ch.wav", 1600, 8, 0.054779),
        ],
    )
    def test_wav_encodings(self, formats, pattern, frames, channels, peak):
        paths = list((formats / "wav").glob(pattern))
        assert paths
        for path in paths:
            samples = np.array([read_audio(path, channel)[0] for channel in range(channels)])
            assert samples.shape == (channels, frames)
            assert np.abs(samples).max() == pytest.approx(peak, abs=1e-6)

    def test_piped_headers(self, formats):
        paths = list((formats / "piped").iterdir())
        lines = [f"{path.name} cat {shlex.quote(str(path))} |\n{path.stem}-file {path}\n" for path in paths]
        found = extracted(write("wav.scp", "".join(lines) + f"plain {formats}/htk/test.wav"))
        assert len(found) == 9
        np.testing.assert_equal(found, dict.fromkeys(found, found["plain"]))


def test_channels_that_differ_only_in_a_fricatives_noise_are_one_signal(random):
    """As AAC leaves them."""
    vowel = np.sin(2 * np.pi * 300 * np.arange(3 * 44100) / 44100)
    hiss = np.diff(random.standard_normal((len(vowel) + 2, 2)), 2, axis=0) / 3
    soundfile.write("both.wav", 0.1 * (vowel[:, None] + hiss), 44100)
    assert len(read_audio("both.wav")[0]) == len(vowel)
