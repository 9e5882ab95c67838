"""Decode with FFmpeg's libraries: MP3, AAC, AMR, GSM, WMA, chained Ogg and the sound of videos."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain, groupby
from types import SimpleNamespace
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from dellk.errors import DellkError
from dellk.io.audio.framing import JITTER_SECONDS, TRUNCATED, Framing
from dellk.io.audio.recording import BLOCK_SAMPLES, Recording
from dellk.parallel import batched_by_cost

# Only formats that hold their own audio. With no protocol allowed either, no content can make FFmpeg open anything.
_DEMUXERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,gsm,loas,matroska,mov,mp3,mpeg,mpegts,nistsphere,"
_DEMUXERS += "ogg,tta,w64,wav,wv"
_STATE_THEIR_LENGTH = ("ape", "flac", "mp3", "tta", "wv")  # and have no sizes that `check_framing` could use
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"OpusHead", b"OpusTags")  # they lie between the frames of joined files
_DAMAGED = "the audio is damaged or truncated; copy or convert it again"
_PADDING_SECONDS = 0.3  # an encoder's, which a stated length may count
_MAX_LOST = 0.01  # of the packets
_MAX_PAUSED_HOURS = 6  # in all; more is a damaged timestamp


def start(fd: int, framing: Framing, decoders: ExitStack) -> Recording:
    try:
        container = decoders.enter_context(_open(fd, os.fstat(fd).st_size, ignore_length=framing is Framing.UNSIZED))
    except av.FFmpegError, OSError:
        raise DellkError("cannot decode this as audio: its format is unknown, or it is damaged or truncated") from None
    tracks = [track for track in container.streams.audio if track.codec_context]
    if len(tracks) != 1:
        raise DellkError(
            f"cannot decode this as audio: it has {len(tracks)} sound tracks of a known kind; "
            "give a file with one, as ffmpeg -map 0:a:0 writes"
        )
    frames = decoders.enter_context(closing(_frames(fd, container, tracks[0])))  # type: ignore[type-var]
    first = next(frames, None)  # only a decoded frame is sure of its rate and channels
    if first is None:
        raise DellkError("cannot decode this as audio: it holds no samples, or it is truncated")
    return Recording(first.sample_rate, first.layout.nb_channels, _blocks(first, frames, container))


def _open(fd: int, size: int, ignore_length: bool = False) -> InputContainer:
    """FFmpeg gets the bytes and never the name, which it might take for a URL or a pattern."""
    position = 0

    def read(count: int) -> bytes:
        nonlocal position
        content = os.pread(fd, count, position)
        position += len(content)
        return content

    def seek(offset: int, whence: int) -> int:
        nonlocal position
        wanted = offset + (0, position, size)[whence]
        if not 0 <= wanted < 1 << 62:
            return -1
        position = wanted
        return position

    file: Any = SimpleNamespace(read=read, seek=seek, tell=lambda: position)
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
    if ignore_length:  # only the WAV demuxer knows it, and PyAV warns of an option that is not used
        options["ignore_length"] = "1"
    return av.open(file, "r", container_options=options)


def _frames(fd: int, container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Like the ffmpeg program, pass over a packet that does not decode; unlike it, refuse if much is lost."""
    packets = lost = 0
    seconds = 0.0
    last, last_is_bad = None, False
    # Where these state no size, their last packet is short, which FFmpeg calls corrupt.
    may_end_short = container.format.name in ("wav", "caf")
    track.codec_context.thread_count = 1
    try:
        demuxed = container.demux(track)
        for packet in _rebased(demuxed) if container.format.name == "ogg" and not container.streams.video else demuxed:
            try:
                frames = packet.decode()
                bad = packet.is_corrupt and not may_end_short
            except av.FFmpegError:
                frames = []
                bad = not _holds_no_audio(track, bytes(packet))
            if packet.size:
                packets += 1
                lost += bad
                last, last_is_bad = packet, bad
            for frame in frames:
                seconds += frame.samples / frame.sample_rate
                yield frame
        if last and (_ends_in_a_frame(track, bytes(last), last_is_bad) or _falls_short(fd, container, seconds)):
            raise DellkError(TRUNCATED)
    except av.FFmpegError, OSError, IndexError:  # the last is PyAV's, for a stream that it did not see at the start
        raise DellkError(_DAMAGED) from None
    if lost > 1 + _MAX_LOST * packets:
        raise DellkError(f"the audio is damaged: {lost} of its {packets} packets do not decode; convert it again")


def _rebased(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """FFmpeg times Ogg's first page from 0 even where the stream starts later, as one captured from radio does."""
    first_page, end, shift = None, 0, None
    for packet in packets:
        first_page = first_page or packet.pos
        if packet.pts is not None and packet.pos == first_page:
            end = packet.pts + (packet.duration or 0)
        elif packet.pts is not None:
            shift = packet.pts - end if shift is None else shift
            packet.pts -= shift
        yield packet


def _holds_no_audio(track: av.AudioStream, packet: bytes) -> bool:
    """A tag, or one of the tiny frames with which AMR marks a pause."""
    is_pause = track.codec_context.name.startswith("amr") and 0 < len(packet) <= 7 and packet[0] >> 3 & 15 >= 8
    return is_pause or packet.startswith(_TAGS)


def _ends_in_a_frame(track: av.AudioStream, last: bytes, is_bad: bool) -> bool:
    """Half a frame of MPEG audio or AC-3 decodes without complaint, so a parser is asked for its full size."""
    codec = track.codec_context.name
    if not codec.startswith(("mp2", "mp3", "ac3", "eac3")):
        return is_bad
    if not last.startswith((b"\xff", b"\x0b\x77")):  # a tag
        return False
    frames = av.CodecContext.create(codec, "r").parse(last * (2 + 8192 // len(last)))
    return bool(frames) and frames[0].size > len(last)


def _falls_short(fd: int, container: InputContainer, seconds: float) -> bool:
    """Of its stated length. FFmpeg guesses a missing one from the file's size, so a guess changes with that size."""
    stated = (container.duration or 0) / av.time_base
    if container.format.name not in _STATE_THEIR_LENGTH or stated < seconds + _PADDING_SECONDS:
        return False
    with _open(fd, os.fstat(fd).st_size - 16) as shorter:
        return shorter.duration == container.duration


def _blocks(first: av.AudioFrame, rest: Iterator[av.AudioFrame], container: InputContainer) -> Iterator[np.ndarray]:
    channels = first.layout.nb_channels
    frames = _converted(first, _on_time(chain([first], rest), (container.start_time or 0) / av.time_base))
    parts = (np.frombuffer(frame.planes[0], np.float32, frame.samples * channels) for frame in frames)
    for block in batched_by_cost(filter(len, parts), len, BLOCK_SAMPLES):
        yield np.concatenate(block).reshape(-1, channels)


def _on_time(frames: Iterator[av.AudioFrame], due: float) -> Iterator[av.AudioFrame]:
    """Each frame where its timestamp puts it, as a player does. `due` is the time at which the file starts."""
    previous, paused = -np.inf, 0.0
    for frame in frames:
        time = due if frame.time is None else frame.time
        if time < previous - JITTER_SECONDS:  # a joined file starts its own clock
            due = time
        previous = time
        gap = time - due
        if gap > JITTER_SECONDS:
            paused += gap
            if paused > 3600 * _MAX_PAUSED_HOURS:
                raise DellkError(f"its timestamps skip over {_MAX_PAUSED_HOURS} hours; if it is sound, convert it")
            for left in range(round(gap * frame.sample_rate), 0, -BLOCK_SAMPLES):
                zeros = np.zeros((frame.layout.nb_channels, min(left, BLOCK_SAMPLES)), np.float32)
                silence = av.AudioFrame.from_ndarray(zeros, "fltp", frame.layout.name)
                silence.sample_rate = frame.sample_rate
                yield silence
            due = time
        if gap > -JITTER_SECONDS:  # or else the samples have run ahead of the clock
            due += frame.samples / frame.sample_rate
            yield frame


def _converted(first: av.AudioFrame, timed: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """As interleaved floats with the rate and the channels of the first frame, which joined files may leave."""
    channels = first.layout.nb_channels
    floats = "fltp" if channels == 1 else "flt"  # one plane is what most decoders give, and needs no conversion
    runs = groupby(timed, lambda frame: (frame.layout.name, frame.sample_rate, frame.format.name))
    for _, frames in runs:
        converter = av.AudioResampler(floats, first.layout, first.sample_rate)
        try:
            for frame in frames:
                if frame.layout.nb_channels > channels:
                    raise DellkError("the audio gains channels part of the way through; convert its parts one by one")
                yield from converter.resample(frame)
            yield from converter.resample(None)
        except av.FFmpegError:
            raise DellkError(_DAMAGED) from None
