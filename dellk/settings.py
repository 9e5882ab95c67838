"""Every setting, with its default, its limits and its help. The commands' options are generated from these."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from dellk.errors import DellkError


def setting(
    default: Any, help: str, *, low: float = -math.inf, high: float = math.inf, choices: tuple[str, ...] = ()
) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


@dataclass(frozen=True)
class Run:
    """How to run a step, as opposed to what it computes."""

    threads: int = 1
    job: tuple[int, int] | None = None
    skip_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules, flag = getattr(self, field.name), field.metadata, flag_name(field.name)
            if rules["choices"] and value not in rules["choices"]:
                raise DellkError(f"{flag} is {value!r}; choose one of {', '.join(rules['choices'])}")
            if isinstance(value, int | float) and not rules["low"] <= value <= rules["high"]:
                raise DellkError(f"{flag} is {value}; give a value from {rules['low']:g} to {rules['high']:g}")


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


@dataclass(frozen=True, kw_only=True)
class UbmSettings(Settings):
    num_gauss: int = setting(dataclasses.MISSING, "Gaussians, M.", low=1, high=1 << 20)
    covariance: str = setting("tied", "One diagonal covariance for all, or one each.", choices=("tied", "diag"))
    hash_size: int = setting(0, "Gaussians in the hash model; 0 stores no shortlists.", low=0, high=1 << 14)
    shortlist_size: int = setting(0, "Gaussians on each shortlist; 0 means M / 8.", low=0, high=1 << 20)
    em_steps: int = setting(5, "EM steps at each size as the mixture doubles.", low=1, high=1000)
    frames_per_gauss: int = setting(100, "Train on a random sample of this many frames a Gaussian.", low=5, high=1e6)
    min_frames: int = setting(500_000, "The sample's least size, if the data has as many.", low=1, high=1e10)
    seed: int = setting(0, "Seed of the sample and the splits.", low=0, high=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shortlist_size and not self.hash_size:
            raise DellkError("--shortlist-size needs --hash-size")
        if self.hash_size >= self.num_gauss:
            raise DellkError(f"--hash-size {self.hash_size} must be less than --num-gauss {self.num_gauss}")

    @property
    def sample_size(self) -> int:
        return max(self.frames_per_gauss * self.num_gauss, self.min_frames)


UBM_TAU = 0.01


@dataclass(frozen=True, kw_only=True)
class KernelSettings(Settings):
    kernel: str = setting(dataclasses.MISSING, "The feature map.", choices=("el", "elr", "eslr", "rank", "gsv"))
    tau: float | None = setting(
        None,
        f"Weight of the prior in eq. 2. Unless given, {UBM_TAU} for a UBM and 0 for a vocabulary.",
        low=0,
        high=1e9,
    )
    relevance: float = setting(4.0, "Relevance factor of GSV's adapted means.", low=1e-6, high=1e9)


@dataclass(frozen=True, kw_only=True)
class NapSettings(Settings):
    rank: int = setting(dataclasses.MISSING, "Nuisance directions to remove.", low=0, high=10_000)


@dataclass(frozen=True, kw_only=True)
class SvmSettings(Settings):
    cost: float = setting(100.0, "C of eq. 17, on vectors centred and scaled to unit mean square.", low=1e-6, high=1e9)
    solver: str = setting(
        "auto", "auto takes liblinear when the Gram matrix is too large.", choices=("auto", "gram", "liblinear")
    )


@dataclass(frozen=True, kw_only=True)
class NormSettings(Settings):
    top: int = setting(0, "Use only this many highest cohort scores (adaptive norm); 0 uses all.", low=0, high=1e9)


@dataclass(frozen=True, kw_only=True)
class CalibrationSettings(Settings):
    prior: float = setting(0.5, "Target prior that the two classes are weighted to.", low=1e-6, high=1 - 1e-6)


# (Ptarget, Cmiss, Cfa); a preset's figure is the mean over its operating points.
COST_PRESETS = {
    "sre06": [(0.01, 10.0, 1.0)],
    "sre08": [(0.01, 10.0, 1.0)],
    "sre10": [(0.001, 1.0, 1.0)],
    "sre16": [(0.01, 1.0, 1.0), (0.005, 1.0, 1.0)],
    "sre18": [(0.01, 1.0, 1.0), (0.005, 1.0, 1.0)],
    "sre18-vast": [(0.05, 1.0, 1.0)],
    "sre21": [(0.01, 1.0, 1.0), (0.05, 1.0, 1.0)],
    "voxsrc": [(0.05, 1.0, 1.0)],
}


@dataclass(frozen=True, kw_only=True)
class CostSettings(Settings):
    costs: str = setting("sre06", "The evaluation whose detection cost to use.", choices=tuple(COST_PRESETS))
    p_target: float | None = setting(None, "Target prior, in place of the preset's.", low=1e-12, high=1 - 1e-12)
    c_miss: float | None = setting(None, "Cost of a miss, in place of the preset's.", low=1e-12, high=1e12)
    c_fa: float | None = setting(None, "Cost of a false alarm, in place of the preset's.", low=1e-12, high=1e12)

    @property
    def operating_points(self) -> list[tuple[float, float, float]]:
        points = [
            (self.p_target or p, self.c_miss or miss, self.c_fa or fa) for p, miss, fa in COST_PRESETS[self.costs]
        ]
        return list(dict.fromkeys(points))


@dataclass(frozen=True, kw_only=True)
class EvalSettings(Settings):
    eer_method: str = setting(
        "interpolated", "Where to read the EER; see docs/scores.md.", choices=("interpolated", "rocch", "kaldi")
    )
    missing: str = setting(
        "error", "For a trial without a score: stop, count it as rejected, or leave it out.",
        choices=("error", "reject", "drop"),
    )  # fmt: skip
    llr: bool = setting(False, "The scores are log-likelihood ratios: add actual DCF, Cllr and minCllr.")
    bootstrap: int = setting(
        0, "Resample speakers this many times, for 95% intervals and paired differences.", low=0, high=1e6
    )
    seed: int = setting(0, "Seed of the resampling.", low=0, high=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class VocabularySettings(Settings):
    order: int = setting(3, "The longest n-gram.", low=1, high=32)
    min_order: int = setting(1, "The shortest n-gram.", low=1, high=32)
    unit: str = setting("token", "Symbols are the words of a line, or its characters.", choices=("token", "char"))
    min_count: int = setting(2, "Leave out n-grams seen fewer times than this.", low=1, high=1e12)
    max_size: int = setting(1_000_000, "Keep at most this many of the commonest n-grams.", low=1, high=1e8)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_order > self.order:
            raise DellkError(f"--min-order {self.min_order} must not exceed --order {self.order}")


@dataclass(frozen=True, kw_only=True)
class LaunchSettings(Settings):
    slurm: bool = setting(False, "Submit a Slurm job array and wait for it, in place of running here.")
    num_threads: int = setting(
        0, "Cores for each task; 0 shares out this machine's, or means 1 on Slurm.", low=0, high=4096
    )
    max_jobs_run: int = setting(0, "Most tasks at once; 0 fills the cores, or leaves it to Slurm.", low=0, high=1e6)
    mem: str = setting("", "Slurm: memory for each task, such as 4G.")
    time: str = setting("", "Slurm: time limit for each task, such as 1:00:00.")
    partition: str = setting("", "Slurm: the partition.")


@dataclass(frozen=True, kw_only=True)
class ProtocolSettings(Settings):
    eval_share: float = setting(0.3, "Share of the speakers to enrol and test.", low=0, high=1)
    cohort_share: float = setting(
        0.25, "Share of the training speakers in the cohort, not the background.", low=0, high=1
    )
    models_per_speaker: int = setting(
        3, "Recordings of an evaluation speaker that each enrol a model.", low=1, high=1e6
    )
    nontargets: int = setting(200, "Most nontarget models to try on each test.", low=1, high=1e9)
    seed: int = setting(0, "Seed of the split.", low=0, high=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class HoldOutSettings(Settings):
    folds: int = setting(3, "Groups of speakers, each held out in turn.", low=2, high=1000)


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(Settings):
    min_speech: float = setting(3.0, "Refuse audio with fewer seconds of speech than this.", low=0.1, high=3600)


@dataclass(frozen=True, kw_only=True)
class SynthesisSettings(Settings):
    speakers: int = setting(80, "Voices.", low=1, high=100_000)
    recordings: int = setting(6, "Recordings of each voice, each on its own channel.", low=1, high=1000)
    seconds: float = setting(12.0, "Length of a recording.", low=1, high=600)
    seed: int = setting(0, "Seed of the voices.", low=0, high=2**32 - 1)
