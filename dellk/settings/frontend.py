"""Settings from audio to features."""

from typing import Any

from dellk.errors import DellkError
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Settings, setting

# What --kaldi changes: compute-mfcc-feats' defaults, and no later stage unless it is asked for.
KALDI_DEFAULTS: dict[str, Any] = {
    "sample_frequency": 16000.0,
    "dither": 1.0,
    "window_type": "povey",
    "num_mel_bins": 23,
    "low_freq": 20.0,
    "high_freq": 0.0,
    "num_ceps": 13,
    "use_energy": True,
    "vad_method": "none",
    "rasta_pole": 0.0,
    "delta_order": 0,
    "cmvn": "none",
}
SLIDING_SETTINGS = ("cmn_window", "min_cmn_window", "center", "norm_vars")


class AudioSettings(Settings):
    segments: str = setting("", "Cut the recordings by this file, in place of DATA_DIR's own.")
    limit: int = setting(0, "Take only this many utterances, spread over the recordings; 0 takes all.", high=1e12)
    allow_upsample: bool = setting(False, "Take audio that lacks the band of the front end.")


def checks_band(audio: AudioSettings, perturb: PerturbSettings) -> bool:
    """Audio that augmentation has slowed down has a narrower band on purpose."""
    return not (audio.allow_upsample or perturb.speed_change)


class MfccSettings(Settings):
    kaldi: bool = setting(False, "Make Kaldi's cepstra with Kaldi's defaults, and post-process them only as asked.")
    sample_frequency: float = setting(8000.0, "Rate in Hz that all audio is resampled to.", low=1000, high=192000)
    frame_length: float = setting(25.0, "Frame length in ms.", low=5, high=500)
    frame_shift: float = setting(10.0, "Frame shift in ms.", low=1, high=500)
    snip_edges: bool = setting(True, "Keep whole frames only; otherwise pad to Kaldi's other frame count.")
    window_type: str = setting(
        "hamming", "Window.", choices=("hamming", "hanning", "povey", "rectangular", "sine", "blackman")
    )
    preemphasis_coefficient: float = setting(0.97, "Pre-emphasis.", high=1)
    dither: float = setting(
        0.0, "With --kaldi, the standard deviation of added noise, on the scale of 16-bit samples.", high=32768
    )
    frequency_scale: str = setting("mel", "Spacing of the bands.", choices=("mel", "linear"))
    num_mel_bins: int = setting(24, "Mel bands.", low=3, high=512)
    low_freq: float = setting(100.0, "Low edge of the mel bands in Hz.", high=96000)
    high_freq: float = setting(-200.0, "High edge in Hz; 0 or less is an offset from Nyquist.", low=-96000, high=96000)
    num_ceps: int = setting(12, "Columns before deltas, with the log energy or Kaldi's c0.", low=1, high=512)
    use_energy: bool = setting(False, "Make the log energy the first column.")
    energy_floor: float = setting(0.0, "Floor of the energy, on the scale of 16-bit samples.", high=1e12)
    cepstral_lifter: float = setting(22.0, "Liftering; 0 for none.", high=1000)

    def _check_together(self) -> None:
        if not self.kaldi:  # dellk's own cepstra need none, as their floor follows the level
            object.__setattr__(self, "dither", 0.0)
        nyquist = self.sample_frequency / 2
        if not self.low_freq < self.top_frequency <= nyquist:
            raise DellkError(f"--low-freq and --high-freq must give a band inside 0 to {nyquist:g} Hz")
        if self.num_ceps - self.has_c0 >= self.num_mel_bins:
            hint = "" if self.has_c0 else ", as c0 is left out; for Kaldi's cepstra, add --kaldi"
            raise DellkError(f"--num-ceps {self.num_ceps} needs more than --num-mel-bins {self.num_mel_bins}{hint}")
        if self.kaldi and self.frequency_scale != "mel":
            raise DellkError("Kaldi's cepstra have mel bands; leave out --kaldi or --frequency-scale")
        if self.frame_shift > self.frame_length:
            raise DellkError("--frame-shift must not exceed --frame-length")

    @property
    def has_c0(self) -> bool:
        """Whether the first column is c0, or the log energy in its place. Otherwise it is c1."""
        return self.use_energy or self.kaldi

    @property
    def frame_samples(self) -> int:
        return int(self.sample_frequency * self.frame_length / 1000)

    @property
    def shift_samples(self) -> int:
        return int(self.sample_frequency * self.frame_shift / 1000)

    @property
    def fft_size(self) -> int:
        return 1 << (self.frame_samples - 1).bit_length()

    @property
    def top_frequency(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq


class EnergyVadSettings(Settings):
    """The options of Kaldi's compute-vad."""

    vad_method: str = setting("none", "energy is Kaldi's VAD, on the first column.", choices=("energy", "none"))
    vad_energy_threshold: float = setting(5.0, "Energy VAD: the threshold's constant term.", low=-1e6, high=1e6)
    vad_energy_mean_scale: float = setting(0.5, "Energy VAD: the mean's weight in the threshold.", high=1e6)
    vad_frames_context: int = setting(0, "Energy VAD: frames on each side that vote.", high=1e6)
    vad_proportion_threshold: float = setting(0.6, "Energy VAD: the proportion of the votes needed.", high=1)


class VadSettings(EnergyVadSettings):
    vad_method: str = setting(
        "speech", "speech is dellk's speech detector; energy is Kaldi's VAD.", choices=("speech", "energy", "none")
    )
    vad_range: float = setting(
        35.0, "Keep speech within this many dB of its loudest frames; 0 keeps all frames.", high=200
    )


class FinishSettings(Settings):
    rasta_pole: float = setting(0.98, "Pole of the RASTA filter; 0 for no filter.", high=0.9999)
    delta_order: int = setting(2, "0 for no deltas, 1 for deltas, 2 for double deltas too.", high=3)
    delta_window: int = setting(2, "Frames on each side of a delta.", low=1, high=20)
    cmvn: str = setting(
        "mean-var",
        "Normalisation per utterance; warp makes each column Gaussian, and sliding is Kaldi's apply-cmvn-sliding.",
        choices=("mean-var", "mean", "warp", "sliding", "none"),
    )
    cmn_window: int = setting(600, "Sliding CMN: frames in the window.", low=1, high=1e9)
    min_cmn_window: int = setting(100, "Sliding CMN: frames in the first window, unless centred.", low=1, high=1e9)
    center: bool = setting(False, "Sliding CMN: centre the window on the frame.")
    norm_vars: bool = setting(False, "Sliding CMN: normalise the variance too.")
