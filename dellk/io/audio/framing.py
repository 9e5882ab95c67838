"""Hold the sizes that a container states against the file's own. Decoders stop without a word where the bytes end."""

import enum
import math
import os
import re
import struct
from itertools import accumulate

from dellk.errors import DellkError

TRUNCATED = "the audio is truncated; copy or convert it again"
JITTER_SECONDS = 0.05  # by which timestamps may stray from the count of samples
STREAMED_RIFF = bytes(4), b"\xff" * 4  # with such a RIFF size, Kaldi ignores the size of the data

_SCAN_BYTES = 1 << 20
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
_ASF_HEADER, _ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_SEGMENT, _CLUSTER, _BLOCK_GROUP, _SIMPLE_BLOCK = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\xa0", b"\xa3"


class Framing(enum.Enum):
    PLAIN = enum.auto()  # libsndfile may try it
    SHORTEN = enum.auto()  # SPHERE that must be unpacked first
    OTHER = enum.auto()  # libsndfile would fail, or read only a part
    UNSIZED = enum.auto()  # a WAV whose samples go on beyond the stated size


def check_framing(fd: int, head: bytes, total: int) -> Framing:
    """Refuse a file that ends early, and say which decoder can read all of it."""
    if not head:
        raise DellkError("there is no audio at all; check the file or the command")
    if head[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and head[8:12] == b"WAVE":
        return _wav(fd, head, total)
    if head.startswith(b"OggS"):
        return _ogg(fd, head, total)
    if head.startswith(b"NIST_1A"):
        return _sphere(head, total)
    if head.startswith(b"fLaC"):
        return _flac(fd, total)
    if head.startswith(b"caff"):
        return _caf(fd, total)
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
        _check_mp4(fd, total)
    elif head.startswith(b"\x1a\x45\xdf\xa3"):
        _check_matroska(fd, total)
    elif head.startswith(_ASF_HEADER):
        _check_asf(head, total)
    elif not head.startswith((b"ID3", b"\xff")):  # MPEG audio, over which libsndfile would print warnings
        return Framing.PLAIN
    return Framing.OTHER


def check_size(stated: int, found: int, header: int = 64) -> None:
    """Writers miscount by a header's length or a last buffer, and those that cannot seek state a placeholder."""
    slack = max(header + 16, min(stated // 100, 4096))
    if found + slack < stated and not _is_placeholder(stated):
        raise DellkError(TRUNCATED)


def _is_placeholder(size: int) -> bool:
    return 0x7E000000 <= size <= 0x80010000 or 0xFFFF0000 <= size <= 0x100010000 or size >= 1 << 62


def wav_chunks(fd: int, head: bytes, total: int) -> dict[bytes, tuple[int, int]]:
    """Where the body of each chunk starts, and its stated size, as far as the samples."""
    chunks: dict[bytes, tuple[int, int]] = {}
    position = 12
    while position + 8 <= total and b"data" not in chunks:
        name, size = struct.unpack(">4sI" if head[:4] == b"RIFX" else "<4sI", os.pread(fd, 8, position))
        chunks[name] = position + 8, size
        position += 8 + size + size % 2
    return chunks


def _wav(fd: int, head: bytes, total: int) -> Framing:
    chunks = wav_chunks(fd, head, total)
    if b"data" in chunks:
        position, size = chunks[b"data"]
        if b"ds64" in chunks and size == 0xFFFFFFFF:  # RF64 states its sizes there
            size = int.from_bytes(os.pread(fd, 8, chunks[b"ds64"][0] + 8), "little")
        elif head[4:8] in STREAMED_RIFF:
            size = 0
        check_size(size, total - position, position)
        if total - position > size and (size == 0 or _is_placeholder(size)):
            return Framing.UNSIZED
    is_mpeg = b"fmt " in chunks and os.pread(fd, 2, chunks[b"fmt "][0]) in (b"\x50\0", b"\x55\0")
    return Framing.OTHER if is_mpeg else Framing.PLAIN


def _caf(fd: int, total: int) -> Framing:
    position = 8
    while position + 12 <= total:
        name, size = struct.unpack(">4sQ", os.pread(fd, 12, position))
        position += 12
        if name == b"data":
            check_size(size, total - position)
            return Framing.OTHER if _is_placeholder(size) else Framing.PLAIN
        position += size
    return Framing.PLAIN


def _ogg(fd: int, head: bytes, total: int) -> Framing:
    """libsndfile reads one stream and ignores its timestamps, so they must agree with what the packets hold.

    A last page without the end flag is no sign of a cut: recorders that are stopped leave it out.
    """
    position = counted = streams = previous_size = 0
    is_vorbis = head[28:35] == b"\1vorbis"
    while (page := os.pread(fd, 27 + 255, position)).startswith(b"OggS"):
        flags, stated, segments = struct.unpack_from("<5xBq12xB", page.ljust(27))
        sizes = page[27 : 27 + segments]
        position += 27 + segments
        body = os.pread(fd, sum(sizes), position)
        position += sum(sizes)
        if position > total:
            raise DellkError(TRUNCATED)
        streams += bool(flags & 2)
        for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False):
            if size and previous_size < 255:  # a packet starts here
                counted += _vorbis_samples(body[start], head) if is_vorbis else _opus_samples(body[start : start + 2])
            previous_size = size
    rate = int.from_bytes(head[40:44], "little") if is_vorbis else 48000
    is_plain = streams == 1 and flags & 4 and position == total and abs(stated - counted) < 3 * JITTER_SECONDS * rate
    return Framing.PLAIN if is_plain else Framing.OTHER


def _vorbis_samples(first_byte: int, head: bytes) -> int:
    """Half a block, whose two sizes the header gives as powers of two. An odd byte starts a header."""
    power = int.from_bytes(head[56:57]) >> (4 if first_byte & 2 else 0) & 15
    return 0 if first_byte & 1 else 2**power // 2


def _opus_samples(start: bytes) -> int:
    """RFC 6716, section 3.1."""
    frames = (1, 2, 2, start[-1] & 63)[start[0] & 3]
    return 0 if start == b"Op" else frames * _OPUS_FRAME_SAMPLES[start[0] >> 3]


def _sphere(head: bytes, total: int) -> Framing:
    if b"embedded-shorten" in head.partition(b"end_head")[0]:
        return Framing.SHORTEN
    factors = re.findall(rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d{1,18})", head)
    header = re.match(rb"NIST_1A\s+(\d{1,9})", head)
    if header and len(factors) == 3:
        check_size(math.prod(map(int, factors)), total - int(header[1]))
    return Framing.PLAIN


def _flac(fd: int, total: int) -> Framing:
    """Of files that were joined, libsndfile reads only the first."""
    for position in range(4, total, _SCAN_BYTES):
        if re.search(rb"fLaC[\0\x80]\0\0\x22", os.pread(fd, _SCAN_BYTES + 8, position)):
            return Framing.OTHER
    return Framing.PLAIN


def _check_mp4(fd: int, total: int) -> None:
    position = 0
    while position < total:
        size, name, long_size = struct.unpack(">I4sQ", os.pread(fd, 16, position).ljust(16, b"\xff"))
        size = long_size if size == 1 else size
        if size < 8:  # it runs to the end
            return
        position += size
        if position > total and name in (b"mdat", b"moov", b"moof"):
            raise DellkError(TRUNCATED)


def _check_matroska(fd: int, total: int) -> None:
    """An element is an id, a size and a body. In the first two, leading zero bits count the bytes that follow."""
    position = 0
    while position < total:
        element = os.pread(fd, 20, position).ljust(20, b"\x80")
        id_bytes = 9 - element[0].bit_length()
        size_bytes = 9 - element[id_bytes].bit_length()
        if id_bytes > 4 or size_bytes > 8:
            return
        unknown = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(element[id_bytes : id_bytes + size_bytes]) & unknown
        position += id_bytes + size_bytes + (0 if size == unknown else size)  # browsers state no sizes: go inside
        if position > total and element[:id_bytes] in (_SEGMENT, _CLUSTER, _BLOCK_GROUP, _SIMPLE_BLOCK):
            raise DellkError(TRUNCATED)


def _check_asf(head: bytes, total: int) -> None:
    properties = head.partition(_ASF_FILE_PROPERTIES)[2]
    if len(properties) > 72 and not properties[72] & 1:  # a broadcast's sizes mean nothing
        check_size(int.from_bytes(properties[24:32], "little"), total)
