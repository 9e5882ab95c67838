"""Settings from audio to features."""

from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class AudioSettings(Settings):
    segments: str = setting("", "Cut the recordings by this file, in place of DATA_DIR's own.")
    limit: int = setting(
        0, "Take only this many utterances, spread over the recordings; 0 takes all.", low=0, high=1e12
    )


@dataclass(frozen=True, kw_only=True)
class PerturbSettings(Settings):
    speed_change: float = setting(0.0, "Play each utterance this share faster or slower.", low=0, high=0.5)
    room: bool = setting(False, "Add random reverberation, colouring and noise.")
    perturb_seed: int = setting(0, "Seed of those two, together with each utterance's id.", low=0, high=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class MfccSettings(Settings):
    sample_frequency: float = setting(8000.0, "Rate in Hz that all audio is resampled to.", low=1000, high=192000)
    frame_length: float = setting(25.0, "Frame length in ms.", low=5, high=500)
    frame_shift: float = setting(10.0, "Frame shift in ms.", low=1, high=500)
    snip_edges: bool = setting(True, "Keep whole frames only; otherwise pad to Kaldi's other frame count.")
    window_type: str = setting("hamming", "Window.", choices=("hamming", "hanning", "povey", "rectangular"))
    preemphasis_coefficient: float = setting(0.97, "Pre-emphasis.", low=0, high=1)
    frequency_scale: str = setting("mel", "Spacing of the bands.", choices=("mel", "linear"))
    num_mel_bins: int = setting(24, "Mel bands.", low=3, high=512)
    low_freq: float = setting(100.0, "Low edge of the mel bands in Hz.", low=0, high=96000)
    high_freq: float = setting(-200.0, "High edge in Hz; 0 or less is an offset from Nyquist.", low=-96000, high=96000)
    num_ceps: int = setting(12, "Columns before deltas: c1 onwards, after the log energy if used.", low=1, high=512)
    use_energy: bool = setting(False, "Make the log energy the first column.")
    cepstral_lifter: float = setting(22.0, "Liftering; 0 for none.", low=0, high=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        nyquist = self.sample_frequency / 2
        if not self.low_freq < self.top_frequency <= nyquist:
            raise DellkError(f"--low-freq and --high-freq must give a band inside 0 to {nyquist:g} Hz")
        if self.num_ceps - self.use_energy >= self.num_mel_bins:
            raise DellkError(f"--num-ceps {self.num_ceps} needs more than --num-mel-bins {self.num_mel_bins}")
        if self.frame_shift > self.frame_length:
            raise DellkError("--frame-shift must not exceed --frame-length")

    @property
    def top_frequency(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq


@dataclass(frozen=True, kw_only=True)
class VadSettings(Settings):
    vad_range: float = setting(
        35.0, "Keep frames within this many dB of the 99th-percentile energy; 0 keeps all.", low=0, high=200
    )


@dataclass(frozen=True, kw_only=True)
class FinishSettings(Settings):
    rasta_pole: float = setting(0.98, "Pole of the RASTA filter; 0 for no filter.", low=0, high=0.9999)
    delta_order: int = setting(2, "0 for no deltas, 1 for deltas, 2 for double deltas too.", low=0, high=3)
    delta_window: int = setting(2, "Frames on each side of a delta.", low=1, high=20)
    cmvn: str = setting(
        "mean-var",
        "Normalisation per utterance; warp makes each column Gaussian.",
        choices=("mean-var", "mean", "warp", "none"),
    )
