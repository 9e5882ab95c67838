"""Compressed and damaged audio, with the ffmpeg program as the reference."""

import contextlib
import io
import os
import shlex
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.io.audio import open_recording, read_audio
from dellk.io.audio.recording import Recording
from dellk.io.kaldi.table_reader import read_table
from support import ROOT, dellk, mutations, need, refused, sh, write

MONO = {
    "xing.mp3": "-ar 44100",
    "no_xing.mp3": "-ar 44100 -q:a 2 -write_xing 0",
    "info.mp3": "-q:a 4 -write_xing 0 -metadata title=Info -metadata artist=Xing",
    "long_tag.mp3": f"-metadata comment={'x' * 6000}",
    "id3v1.mp3": "-write_id3v1 1 -metadata title=x",
    "mp3.wav": "-c:a libmp3lame",
    "gsm.wav": "-c:a libgsm_ms",
    "memo.m4a": "-ar 44100",
    "index_first.m4a": "-movflags faststart",
    "fragments.m4a": "-movflags empty_moov -frag_duration 1000000",
    "adts.aac": "",
    "sized.webm": "",
    "live.webm": "-live 1",
    "a.wma": "-ar 16000",
    "a.gsm": "",
    "a.opus": "",
    "a.ogg": "",
    "a.spx": "",
    "a.flac": "",
    "a.wv": "",
    "a.ac3": "-ar 32000",
    "a.caf": "",
    "a.w64": "",
    "a.aiff": "",
    "a.au": "",
}
STEREO = {
    "two.mp3": "-ac 2 -joint_stereo 0 -b:a 32k",
    "two.m4a": "-ac 2 -b:a 24k",
    "two.webm": "-ac 2 -b:a 16k -live 1",
    "two.ogg": "-ac 2",
}
# Older ffmpeg programs keep AAC's padding and drop AMR's pauses, so they are no reference for these lengths.
# Nor is plain decoding for WMA, whose first frame has a timestamp above 0. Its 4 s fill 63 frames.
TRUE_SECONDS = {"index_first.m4a": 4, "two.m4a": 4, "a.amr": 221 * 0.02, "a.wma": 63 * 0.064}


def ffmpeg(*arguments):
    need(shutil.which("ffmpeg"), "ffmpeg is not on the PATH")
    return subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *arguments], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def voices():
    random = np.random.default_rng(0)
    return [Voice.draw(random).speak(4, random).astype("f4") for _ in range(2)]


@pytest.fixture(scope="module")
def coded(tmp_path_factory, voices):
    """The bytes of one recording in each form."""
    folder, forms = tmp_path_factory.mktemp("coded"), MONO | STEREO
    soundfile.write(folder / "pcm.wav", voices[0], 8000)
    ffmpeg("-i", folder / "pcm.wav", *(word for name in forms for word in (*forms[name].split(), folder / name)))
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    # Frames of AMR at 12.2 kbit/s around a pause: a comfort-noise frame, and frames with no data.
    talk = b"".join(b"\x3c" + np.random.default_rng(frame).bytes(31) for frame in range(100))
    return files | {"a.amr": b"#!AMR\n" + talk + b"\x44" + bytes(5) + b"\x7c" * 20 + talk}


def assert_as_ffmpeg(path, slack=0.02, same_samples=True):
    samples, rate = read_audio(path)
    expected = np.frombuffer(ffmpeg("-i", path, "-ac", "1", "-ar", str(rate), "-f", "f32le", "-"), "f4")
    assert len(samples) / rate == pytest.approx(len(expected) / rate, abs=slack)
    if same_samples:  # versions of FFmpeg may differ in the first samples that they drop
        size = 2 * len(samples)
        match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(expected, size).conj())
        assert match.max() / np.linalg.norm(samples) / np.linalg.norm(expected) > 0.9
    return len(samples) / rate


@pytest.mark.parametrize("name", [*MONO, *STEREO, "a.amr"])
def test_whole_files_are_read_and_cut_ones_refused(coded, name):
    path = write("no_extension", coded[name])
    if name in TRUE_SECONDS:
        assert assert_as_ffmpeg(path, 0.5, same_samples=name != "a.amr") == pytest.approx(TRUE_SECONDS[name])
    else:
        assert assert_as_ffmpeg(path, same_samples=name != "a.spx") > 3.9
    whole = coded[name]
    start = whole.rindex(b"xxxx") if name == "long_tag.mp3" else 0
    with pytest.raises(DellkError, match="truncated"):
        read_audio(write("cut", whole[: start + (len(whole) - start) * 3 // 5 + 1]))


@pytest.mark.parametrize(
    "names",
    [
        ("xing.mp3", "xing.mp3", "xing.mp3"),
        ("id3v1.mp3", "long_tag.mp3"),
        ("xing.mp3", "info.mp3"),
        ("a.opus", "a.opus"),
        ("a.ogg", "a.ogg"),
        ("adts.aac", "adts.aac"),
        ("a.flac", "a.flac"),
    ],
)
def test_joined_files_are_read_to_the_end(coded, names):
    joined = write("joined", b"".join(coded[name] for name in names))
    # Versions of FFmpeg lose a frame or two at a seam.
    assert assert_as_ffmpeg(joined, 0.35, same_samples=False) == pytest.approx(4 * len(names), abs=0.5)


PAUSE = "-i a.wav -af asetpts=PTS+gte(T\\,2)*15/TB"
LATE = "-f lavfi -i color=size=16x16:rate=2:duration=19 -itsoffset 15 -i a.wav"
OFFSET = "-i a.wav -output_ts_offset 30000"


@pytest.mark.parametrize(
    ("options", "name"),
    [(PAUSE, name) for name in ("a.webm", "a.m4a", "a.opus", "a.ogg", "a.oga", "a.spx", "a.mka", "a.wma", "a.ts")]
    + [(f"{PAUSE} -ac 2 -c:a aac", "a.flv"), (f"{PAUSE} -movflags empty_moov -frag_duration 1000000", "a.mp4")]
    + [(LATE, name) for name in ("a.mp4", "a.mov", "a.mkv", "a.webm", "a.wmv", "a.ogv")]
    + [(OFFSET, name) for name in ("a.opus", "a.ogg", "a.mka", "a.ts")],
)
def test_a_position_is_that_of_ffmpeg_ss(coded, options, name):
    write("a.wav", coded["pcm.wav"]), ffmpeg(*options.split(), name)
    seconds = 4 if options == OFFSET else 19
    start = seconds - 0.9
    samples, rate = read_audio(name)
    assert len(samples) / rate == pytest.approx(seconds, abs=0.25)
    with open_recording(name) as recording:
        assert recording.seconds() == len(samples) / rate
    with open_recording(name) as recording:
        around = recording.samples(start - 0.2, start + 0.7, None)
    output = f"-t 0.5 -af aresample={rate}:first_pts=0 -ac 1 -f f32le -"
    expected = np.frombuffer(ffmpeg("-ss", str(start), "-i", name, *output.split()), "f4")
    match = correlate(around, expected, "valid")
    assert match.argmax() / rate == pytest.approx(0.2, abs=0.04) and match.max() > 0.7 * expected @ expected
    assert not samples[4 * rate : 14 * rate].any() or options == OFFSET


def test_samples_that_run_ahead_of_the_clock_stay_on_time(coded):
    ffmpeg("-i", write("a.wav", coded["pcm.wav"]), "-af", "asetpts=0.9*PTS", "-c:a", "flac", "a.mka")
    samples, rate = read_audio("a.mka")
    assert len(samples) / rate == pytest.approx(3.6, abs=0.1)


def test_an_endless_pause_is_refused(coded):
    ffmpeg("-i", write("a.wav", coded["pcm.wav"]), "-af", r"asetpts=PTS+gte(T\,2)*90000/TB", "a.webm")
    with pytest.raises(DellkError, match="skip over 6 hours"):
        read_audio("a.webm")


@pytest.mark.parametrize("name", ["pcm.wav", "a.flac", "a.opus", "a.aiff", "xing.mp3"])
def test_tags_before_the_audio_change_nothing(coded, name):
    tag = b"ID3\3\0\0\0\0\x28\1" + bytes(0x28 * 128 + 1)
    np.testing.assert_equal(read_audio(tag + tag + coded[name]), read_audio(coded[name]))


@pytest.mark.parametrize("riff_size", [bytes(4), b"\xff" * 4])
def test_a_streamed_wav_is_read_past_a_stale_size_as_by_kaldi(coded, riff_size):
    whole = coded["pcm.wav"]
    stale = whole[:4] + riff_size + whole[8:40] + struct.pack("<I", 4096) + whole[44:]
    np.testing.assert_equal(read_audio(stale), read_audio(whole))


def test_an_mp3_that_is_cut_between_frames_is_refused(coded):
    whole = coded["long_tag.mp3"]
    frame = whole[whole.index(b"\xff\xe3", len(whole) - 2000) :][:3]
    with pytest.raises(DellkError, match="truncated"):
        read_audio(write("cut.mp3", whole[: whole.index(frame, len(whole) - 2000)]))


@pytest.mark.parametrize("name", ["a.opus", "a.ogg"])
def test_ogg_without_its_end_flag_is_whole(coded, name):
    last = coded[name].rindex(b"OggS")
    page, checksum = bytearray(coded[name][last:]), 0
    page[5], page[22:26] = page[5] & ~4, bytes(4)
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = struct.pack("<I", checksum)
    assert assert_as_ffmpeg(write("stopped", coded[name][:last] + page)) > 3.99


@pytest.mark.parametrize("name", ["xing.mp3", "no_xing.mp3", "a.opus", "a.flac", "memo.m4a", "pcm.wav"])
def test_a_tag_after_the_audio_changes_nothing(coded, name):
    samples, rate = read_audio(write("tagged", coded[name] + b"TAG" + b"a title".ljust(125, b"\0")))
    assert len(samples) / rate == pytest.approx(4, abs=0.06)


@pytest.mark.parametrize("excess", [1, 36, 44, 400])
@pytest.mark.parametrize(("name", "chunk", "form"), [("pcm.wav", b"data", "<I"), ("a.aiff", b"SSND", ">I")])
def test_a_size_that_is_slightly_off(coded, name, chunk, form, excess):
    content, place = bytearray(coded[name]), coded[name].index(chunk) + 4
    struct.pack_into(form, content, place, struct.unpack_from(form, content, place)[0] + excess)
    np.testing.assert_array_equal(read_audio(write("off", bytes(content)))[0], read_audio(write("a", coded[name]))[0])


def test_much_damage_in_the_middle_is_refused(coded):
    content = bytearray(coded["index_first.m4a"])
    content[-9000:-5000] = np.random.default_rng(0).bytes(4000)
    with pytest.raises(DellkError, match="damaged"):
        read_audio(write("a.m4a", bytes(content)))


def test_the_sound_of_a_longer_video_is_read_but_two_tracks_are_refused(coded):
    sound = write("a.wav", coded["pcm.wav"])
    ffmpeg("-f", "lavfi", "-i", "color=size=16x16:rate=2:duration=9", "-i", sound, "-c:v", "mpeg4", "film.mp4")
    assert assert_as_ffmpeg("film.mp4", 0.13) < 4.2
    ffmpeg("-i", sound, "-map", "0", "-map", "0", "call.mka")
    with pytest.raises(DellkError, match="2 sound tracks"):
        read_audio("call.mka")


@pytest.mark.parametrize(
    "form", ["wav -rf64 always", "wav -rf64 always -c:a pcm_s24le", "caf", "caf -c:a pcm_f32le", "w64", "au", "aiff"]
)
def test_what_was_written_to_a_pipe_is_read_to_its_end(coded, form):
    content = ffmpeg("-i", write("a.wav", coded["pcm.wav"]), "-f", *form.split(), "-")
    np.testing.assert_array_equal(read_audio(write("piped", content))[0], soundfile.read("a.wav", dtype="f4")[0])


@pytest.mark.parametrize("name", ["a.caf", "a.aiff", "a.au", "a.wav", "a.rf64"])
def test_a_header_that_states_no_samples_is_never_read_as_empty_audio(name):
    soundfile.write(name, np.zeros(0), 8000)
    with pytest.raises(DellkError, match="no samples"):
        read_audio(name)


@pytest.mark.parametrize("name", ["pcm.wav", "a.opus", "memo.m4a"])
def test_bytes_and_file_objects_are_read_as_files_are(coded, name):
    expected = read_audio(Path(write(name, coded[name])))
    later = io.BytesIO(b"junk" + coded[name])
    later.seek(4)
    with open(name, "rb") as file:
        for source in coded[name], memoryview(coded[name]), later, file:
            np.testing.assert_equal(read_audio(source), expected)
        assert not file.closed


def test_sources_that_hold_no_audio_are_refused():
    with pytest.raises(DellkError, match="the audio in memory: cannot decode"):
        read_audio(b"a.wav")
    for source in io.StringIO("text"), np.zeros(9), None:
        with pytest.raises(DellkError, match="give a path, bytes or a binary file"):
            read_audio(source)


@pytest.mark.parametrize("name", ["pcm.wav", "a.flac", "a.opus", "a.ogg", "a.aiff", "no_xing.mp3", "live.webm"])
def test_the_duration_is_that_of_the_samples_and_is_read_from_a_header_that_can_be_trusted(coded, name, monkeypatch):
    samples, rate = read_audio(coded[name])
    if not name.endswith(("mp3", "webm")):
        monkeypatch.delattr(Recording, "stretch")
    with open_recording(coded[name]) as recording:
        assert recording.seconds() == len(samples) / rate


def test_single_ogg_streams_and_wav_do_not_load_ffmpeg(coded):
    names = [write(name, coded[name]) for name in ("a.opus", "a.ogg", "a.flac", "pcm.wav")]
    forms = {"long.opus": "-frame_duration 120", "cbr.opus": "-vbr off", "two_blocks.ogg": "-ar 44100 -q:a 8"}
    ffmpeg("-i", "pcm.wav", *(word for name in forms for word in (*forms[name].split(), name)))
    names += forms
    script = (
        "import sys; from dellk.io.audio import read_audio as r; [*map(r, sys.argv[1:])]; print('av' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *names], text=True) == "False\n"
    np.testing.assert_array_equal(read_audio("a.opus")[0], soundfile.read("a.opus", dtype="f4")[0])


def test_standard_input_and_process_substitution(coded):
    write("memo.m4a", coded["memo.m4a"])  # its index comes last, so it cannot be decoded as it arrives
    script = "import sys; from dellk.io.audio import read_audio as r; print(*(len(r(p)[0]) for p in sys.argv[1:]))"
    found = sh(f'cat memo.m4a | {shlex.quote(sys.executable)} -c "{script}" - <(cat memo.m4a)').stdout.split()
    assert found == [str(len(read_audio("memo.m4a")[0]))] * 2


def test_enroll_and_verify_take_what_extraction_takes(voices):
    shutil.copy(ROOT / "tests/fixtures/v1/model", "model")
    soundfile.write("voice.wav", np.tile(voices[0], 3), 8000)
    ffmpeg("-i", "voice.wav", "memo.m4a", "-ac", "2", "-live", "1", "page.webm")
    dellk("enroll", "model", "memo.m4a", "speaker")
    verdict = dellk("verify", "model", "speaker", "page.webm").stdout
    assert verdict and sh("cat page.webm | dellk verify model speaker -").stdout == verdict


def test_only_the_given_file_is_read(coded):
    write("a.mp3", coded["xing.mp3"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        lists = [playlist.format("a.mp3"), playlist.format(url), "ffconcat version 1.0\nfile a.mp3\n"]
        for name in [url, "concat:a.mp3", "file:a.mp3", "cat a.mp3 |", ""]:
            with pytest.raises(DellkError, match=r"cannot read|empty"):
                read_audio(name)
        for text in lists:
            with pytest.raises(DellkError, match="cannot decode"):
                read_audio(write("list.m3u8", text))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert len(read_audio(write("concat:b%d.mp3", coded["xing.mp3"]))[0]) == len(read_audio("a.mp3")[0])


def test_blocks_stay_small(coded, monkeypatch):
    monkeypatch.setattr("dellk.io.audio.ffmpeg.BLOCK_SAMPLES", 10_000)
    with open_recording(write("a.m4a", coded["memo.m4a"])) as recording:
        sizes = [len(block) for block in recording.stretch()]
    assert max(sizes) < 12_000 and sum(sizes) >= 4 * 44100


def test_channels_need_a_choice_only_if_they_differ(voices, random):
    def read(left, right):
        soundfile.write("two.wav", np.stack([left, right], axis=1), 8000, "FLOAT")
        return read_audio("two.wav")[0]

    one, other = np.tile(voices[0], 12), np.tile(voices[1], 12)  # longer than a block
    hiss = 0.03 * one.std() * random.standard_normal(len(one))
    for same in (one, 0.5 * one, -one, one + hiss):
        np.testing.assert_array_equal(read(one, same), one)
    turn = np.arange(len(one)) // 16000 % 2
    for left, right in [
        (one, other),
        (one, np.concatenate([one[:-8000], other[-8000:]])),
        (one, one + other),
        (0 * one, one),
        (np.where(turn, one, 0.3 * other), np.where(turn, 0.3 * one, other)),  # two microphones in one room
    ]:
        with pytest.raises(DellkError, match="2 channels; choose one"):
            read(left, right)


def test_a_coded_call_is_refused_until_a_side_is_chosen(voices):
    soundfile.write("call.wav", np.stack(voices, axis=1), 8000)
    ffmpeg("-i", "call.wav", "call.m4a")
    assert "2 channels" in refused("extract-mfcc", write("wav.scp", "u call.m4a"), "out.ark")
    for side, voice in enumerate(voices):
        assert np.corrcoef(read_audio("call.m4a", side)[0][: len(voice)], voice)[0, 1] > 0.9


@given(data=st.data(), name=st.sampled_from(["xing.mp3", "index_first.m4a", "live.webm", "a.opus", "a.wma", "a.amr"]))
def test_damaged_files_are_read_or_refused(coded, data, name):
    with contextlib.suppress(DellkError):
        assert read_audio(write("fuzzed", data.draw(mutations([coded[name]]))), 0)[0].ndim == 1


@pytest.mark.parametrize(
    ("command", "is_known"),
    [
        ("cat 'my audio/a.wav'", True),
        ("cat <'my audio/a.wav' 2>/dev/null|cat", True),
        ("ffmpeg -v error -i 'my audio/a.wav' -c:a pcm_s16le -f wav pipe:1", True),
        ('cat "$D/a.wav"', False),
        ("cat my*/a.wav", False),
        ('cat "$(echo my audio)/a.wav"', False),
        ("cd 'my audio' && cat a.wav", False),
        ("sh -c 'cat \"my audio/a.wav\"'", False),
        ("sh fetch.sh", False),
        ("ffmpeg -v error -i list.ffconcat -f wav -", False),
    ],
)
def test_resume_never_trusts_a_pipe_whose_audio_may_have_changed(voices, monkeypatch, command, is_known):
    need("ffmpeg" not in command or shutil.which("ffmpeg"), "ffmpeg is not on the PATH")
    monkeypatch.setenv("D", "my audio")
    write("fetch.sh", "cat my*/a.wav"), write("list.ffconcat", "ffconcat version 1.0\nfile link.wav\n")
    os.mkdir("my audio"), Path("link.wav").symlink_to("my audio/a.wav")
    arguments = ["extract-mfcc", "--resume", write("wav.scp", f"u {command} |\n"), "feats.ark"]
    soundfile.write("my audio/a.wav", voices[0], 8000), dellk(*arguments)
    before = len(next(read_table("feats.ark"))[1])
    assert ("up to date" in dellk(*arguments).stderr) == is_known
    soundfile.write("my audio/a.wav", np.tile(voices[0], 2), 8000), dellk(*arguments)
    assert len(next(read_table("feats.ark"))[1]) > 1.5 * before
