"""What a network gets to hear: speech with the band that it needs, without the long pauses."""

from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.network.inputs import pieces
from dellk.frontend.band import BandMeter, require_rate
from dellk.frontend.resample import resampled
from dellk.frontend.spectra import Spectra
from dellk.frontend.vad import find_speech
from dellk.settings.frontend import MfccSettings, VadSettings

_VAD = MfccSettings(snip_edges=False)
_VAD_SECONDS = 60  # held at once
_MARGIN_FRAMES = 20  # networks are trained on speech with its short pauses, so those stay


def with_band(blocks: Iterable[np.ndarray], rate: float, network_rate: float) -> Iterator[np.ndarray]:
    """The same blocks. Audio that was upsampled on its way here is known, and refused, only after the last."""
    meter = BandMeter(rate)
    try:
        require_rate(rate, network_rate / 2)
    except DellkError:
        raise _narrow(rate / 2, network_rate) from None
    yield from meter.watching(blocks)
    try:
        meter.require(network_rate / 2)
    except DellkError:
        raise _narrow(meter.bandwidth(), network_rate) from None


def _narrow(bandwidth: float, network_rate: float) -> DellkError:
    return DellkError(
        f"the audio has nothing above {bandwidth:.0f} Hz, but the network hears up to {network_rate / 2:.0f} Hz; use "
        "audio recorded at a higher rate or, if all your audio is like this, import-network --allow-upsample"
    )


def heard(blocks: Iterable[np.ndarray], rate: float, keep_pauses: bool) -> Iterator[np.ndarray]:
    """The samples that a network should get. There are always some."""
    found = False
    for samples in pieces(blocks, round(_VAD_SECONDS * rate)):
        if not np.isfinite(samples).all():
            raise DellkError("the audio holds NaN or infinite samples; convert it again")
        kept = samples if keep_pauses else _near_speech(samples, rate)
        found = found or bool(kept.any())
        yield kept
    if not found:
        raise DellkError(
            "the audio has no speech: it is silent, very short, or only noise or tones; check the channel and the "
            "segment's times"
        )


def _near_speech(samples: np.ndarray, rate: float) -> np.ndarray:
    spectra = Spectra(_VAD, np.zeros((0, _VAD.fft_size // 2 + 1)))
    listener = spectra.listener()
    if not sum(1 for _ in spectra(resampled([samples], rate, _VAD.sample_frequency), listener)):
        return samples[:0]
    speech = find_speech(listener.cues(), VadSettings().vad_range)
    near = np.convolve(speech, np.ones(2 * _MARGIN_FRAMES + 1))[_MARGIN_FRAMES:-_MARGIN_FRAMES] > 0
    starts = np.round(np.arange(len(near)) * rate * _VAD.frame_shift / 1000).astype(int)
    return samples[np.repeat(near, np.diff(starts, append=len(samples)))]
