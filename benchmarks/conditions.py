"""What can happen to both sides of a trial. tools/calibrate_network.py fits on some kinds, and never on the others.

All audio is at 16 kHz. The codecs need ffmpeg and sox.
"""

import subprocess
from pathlib import Path

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import butter, istft, lfilter, oaconvolve, resample_poly, sosfilt, stft

import dellk

RATE = 16000
USUAL = ("room", "noise", "white noise", "telephone", "GSM", "clipping", "fast", "slow", "Speex", "Codec2")
RARE = ("vocoder", "whisper", "robot", "LPC-10", "hall", "very fast", "very slow", "tinny")
HELD_OUT = ("padding", "tone", "AMR", "Opus", "hum", "babble", "muffled", "ring modulation", "4 bits")

_SPEEDS = {"fast": (320, 441), "slow": (441, 320), "very fast": (1, 2), "very slow": (2, 1)}  # as by a wrong header
_RAW = ["-f", "f32le", "-ar", str(RATE), "-ac", "1"]
_FFMPEG = {
    "GSM": ["-ar", "8000", "-c:a", "libgsm", "-f", "gsm"],
    "Speex": ["-ar", "8000", "-c:a", "libspeex", "-b:a", "5k", "-f", "ogg"],
    "Codec2": ["-ar", "8000", "-c:a", "libcodec2", "-mode", "1200", "-f", "codec2"],
    "Opus": ["-c:a", "libopus", "-b:a", "6k", "-f", "ogg"],
}
_SOX = {"LPC-10": "lpc10", "AMR": "amr-nb"}


class Conditions:
    """`half` is 0 for the rooms and noise clips that the calibration has seen, and 1 for the others."""

    def __init__(self, shared: Path, half: int) -> None:
        self.rooms = sorted(shared.glob("rooms/*.flac"))[half::2]
        self.noises = [sorted(kind.iterdir())[half::2] for kind in sorted(shared.glob("noises/*/"))]
        self.random = np.random.default_rng(half)

    def __call__(self, clips: list[np.ndarray], condition: str, groups: list[int]) -> list[np.ndarray]:
        """The clips of one group share the room, the kind of noise, or the strength of the fault."""
        clips = [0.5 * clip / np.abs(clip).max() for clip in clips]
        if condition in _FFMPEG | _SOX:
            ends = np.cumsum([len(clip) for clip in clips])
            return np.split(_coded(np.concatenate(clips), condition), ends[:-1])
        if condition == "babble":
            babble = sum(np.resize(clip[::-1], 20 * RATE) for clip in clips[:: max(len(clips) // 8, 1)])
            return [_mixed(clip, np.roll(babble, self.random.integers(len(babble))), 10) for clip in clips]
        return [self._altered(clip, condition, group).astype("f4") for clip, group in zip(clips, groups, strict=True)]

    def _altered(self, clip: np.ndarray, condition: str, group: int) -> np.ndarray:
        times = np.arange(len(clip)) / RATE
        match condition:
            case "clean":
                return clip
            case "room":
                return oaconvolve(clip, read(self.rooms[group % len(self.rooms)]))[: len(clip)]
            case "noise":
                return _mixed(clip, read(self.random.choice(self.noises[group % len(self.noises)])), 10)
            case "white noise":
                return _mixed(clip, self.random.standard_normal(len(clip)), 10)
            case "hum":
                return _mixed(clip, (50 * times) % 1 - 0.5, 5)
            case "telephone":
                band = sosfilt(butter(4, [300, 3400], "bandpass", fs=RATE, output="sos"), clip)
                return resample_poly(resample_poly(band, 1, 2), 2, 1)
            case "muffled":
                return sosfilt(butter(4, 1200, fs=RATE, output="sos"), clip)
            case "clipping":
                return np.clip(clip * 8 * 2 ** (group % 4), -1, 1)
            case "fast" | "slow" | "very fast" | "very slow":
                return resample_poly(clip, *_SPEEDS[condition])
            case "tinny":
                return sosfilt(butter(4, 1500, "highpass", fs=RATE, output="sos"), clip)
            case "hall":
                echo = np.random.default_rng(group).standard_normal(RATE) * np.logspace(0, -2, RATE)
                return oaconvolve(clip, echo / 40)[: len(clip)]
            case "ring modulation":
                return clip * np.sin(2 * np.pi * 60 * times)
            case "4 bits":
                return np.round(16 * clip) / 16
            case "robot":  # every frame's phases are set to zero
                length = (256, 384, 192)[group % 3]
                spectra = np.abs(stft(clip, nperseg=length)[2])
                return istft(spectra * (-1) ** np.arange(len(spectra))[:, None], nperseg=length)[1]
            case "whisper":
                return _vocoded(clip, self.random.standard_normal(len(clip)))
            case "padding":
                padded = np.pad(clip[: 3 * RATE], 5 * RATE // 2)
                return padded + 3e-4 * self.random.standard_normal(len(padded))
            case "tone":
                seconds = np.arange(4 * RATE) / RATE
                busy = 0.2 * np.sin(2 * np.pi * 425 * seconds) * (seconds % 1 < 0.5)
                return np.concatenate([busy, clip[: 4 * RATE]])
            case "vocoder":
                period = (160, 107, 80, 135, 200)[group % 5]  # everybody has one pitch
                return _vocoded(clip, (np.arange(len(clip)) % period == 0) * np.sqrt(period))
        raise ValueError(condition)


def read(path: Path) -> np.ndarray:
    samples, rate = dellk.read_audio(str(path), 0)
    return resample_poly(samples, RATE, rate)


def _mixed(clip: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    noise = np.resize(noise, len(clip))
    return (clip + noise * 10 ** (-snr / 20) * clip.std() / max(noise.std(), 1e-9)).astype(np.float32)


def _coded(samples: np.ndarray, codec: str) -> np.ndarray:
    if codec in _SOX:
        raw = ["-t", "f32", "-r", str(RATE), "-c", "1", "-"]
        encode = ["sox", "-V1", "-R", *raw, "-r", "8000", "-t", _SOX[codec], "-"]
        decode = ["sox", "-V1", "-R", "-t", _SOX[codec], "-", *raw]
    else:
        encode = ["ffmpeg", "-v", "error", *_RAW, "-i", "-", *_FFMPEG[codec], "-"]
        decode = ["ffmpeg", "-v", "error", *_FFMPEG[codec][-2:], "-i", "-", *_RAW, "-"]
    content = samples.astype(np.float32).tobytes()
    for command in (encode, decode):
        content = subprocess.run(command, input=content, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(content, np.float32)


def _vocoded(clip: np.ndarray, excitation: np.ndarray, order: int = 18, hop: int = 320) -> np.ndarray:
    """The clip's envelope, by linear prediction, on another source."""
    window, result = np.hanning(2 * hop), np.zeros(len(clip))
    for start in range(0, len(clip) - 2 * hop, hop):
        frame = clip[start : start + 2 * hop] * window
        lags = np.fft.irfft(np.abs(np.fft.rfft(frame, 1024)) ** 2)[: order + 1]
        lags[0] = lags[0] * 1.00001 + 1e-12
        weights = solve_toeplitz(lags[:-1], lags[1:])
        gain = np.sqrt(max(lags[0] - weights @ lags[1:], 0) / hop)
        source = excitation[start : start + 2 * hop]
        result[start : start + 2 * hop] += window * lfilter([gain], np.append(1, -weights), source)
    return result
