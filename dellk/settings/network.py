"""Settings of pretrained networks."""

from dellk.settings.base import Settings, setting

_MAKERS = ("auto", "wespeaker", "3d-speaker", "speechbrain", "nemo", "sherpa-onnx", "wav2vec2", "waveform")
MAX_PAUSE = 3.0


class ImportSettings(Settings):
    """What a network's file may leave unsaid."""

    maker: str = setting("auto", "Whose input the network takes; auto reads its metadata.", choices=_MAKERS)
    sample_frequency: float | None = setting(
        None, "The network's rate in Hz. [default: the metadata's, or the maker's]", low=1000, high=192000
    )
    output_name: str = setting("", "Which output to keep, if the network has several.")


class ListeningSettings(Settings):
    """Which audio reaches the network."""

    chunk_seconds: float = setting(30.0, "Run longer audio in chunks of at most this length.", low=2, high=3600)
    max_pause: float | None = setting(
        None,
        "Cut out stretches without speech that last more seconds than this, in audio over three times as long. "
        f"[default: {MAX_PAUSE:g}, or 0 for a network that gives frames]",
        high=30,
    )
    keep_pauses: bool = setting(False, "Give the network all the audio, whether or not it is speech.")
    allow_upsample: bool = setting(False, "Take audio that lacks the network's band, such as telephone speech.")


class InputSettings(Settings):
    """How samples become a network's input. The defaults are those of Kaldi's filter banks, without dither."""

    sample_frequency: float = setting(16000.0, "Rate in Hz.", low=1000, high=192000)
    sample_scale: float = setting(1.0, "The value of a sample at full scale.", low=1, high=32768)
    bands: int = setting(80, "Mel bands; 0 for the waveform.", high=512)
    bands_first: bool = setting(False, "The shape is (bands, frames).")
    frame_length: float = setting(25.0, "Frame length in ms.", low=5, high=500)
    frame_shift: float = setting(10.0, "Frame shift in ms.", low=1, high=500)
    snip_edges: bool = setting(True, "Keep whole frames only.")
    window_type: str = setting("povey", "Window.", choices=("povey", "hamming", "hann", "hanning", "rectangular"))
    remove_dc_offset: bool = setting(True, "Centre each frame.")
    low_freq: float = setting(20.0, "Low edge of the bands in Hz.", high=100)
    high_freq: float = setting(0.0, "High edge, as an offset from Nyquist.", low=-400, high=0)
    slaney: bool = setting(False, "librosa's mel bands in place of Kaldi's.")
    cmvn: str = setting("none", "Normalisation over time.", choices=("none", "mean", "mean-var"))
    nemo: bool = setting(False, "NeMo's framing, floor and standard deviation in place of Kaldi's.")
    speechbrain: bool = setting(False, "SpeechBrain's filter banks, which are in dB, in place of Kaldi's.")
    max_steps: int = setting(0, "The most frames or samples that one run may get; 0 for any number.")

    @property
    def steps_per_second(self) -> float:
        return 1000 / self.frame_shift if self.bands else self.sample_frequency


class OutputSettings(Settings):
    name: str = setting("", "The graph's output.")
    time_axis: int | None = setting(None, "The axis that counts frames; None for an embedding.", high=8)
    dim: int = setting(1, "Values in an embedding or a frame.", low=1, high=1e7)
