"""The front end's commands, on which Kaldi's options and confs mean what they mean in Kaldi."""

from typing import Any

import click

from dellk.commands.command import Command
from dellk.commands.kaldi_options import CommandLine
from dellk.errors import DellkError
from dellk.settings.frontend import KALDI_DEFAULTS, SLIDING_SETTINGS

# Options of compute-mfcc-feats that are no settings here. These change nothing...
_IDLE: dict[str, Any] = {
    "--allow-downsample": bool,
    "--debug-mel": bool,
    "--max-feature-vectors": int,
    "--vtln-low": float,
    "--vtln-high": float,
    "--print-args": bool,
    "--verbose": int,
}
# ...and these are refused unless they have Kaldi's default.
_FIXED: dict[str, Any] = {
    "--raw-energy": True,
    "--remove-dc-offset": True,
    "--round-to-power-of-two": True,
    "--htk-compat": False,
    "--subtract-mean": False,
    "--blackman-coeff": 0.42,
    "--vtln-warp": 1.0,
    "--min-duration": 0.0,
    "--output-format": "kaldi",
    "--vtln-map": "",
    "--utt2spk": "",
    "--write-utt2dur": "",
}
_MFCC_OPTIONS = {
    *_IDLE,
    *_FIXED,
    "--sample-frequency",
    "--dither",
    "--frame-length",
    "--frame-shift",
    "--snip-edges",
    "--window-type",
    "--preemphasis-coefficient",
    "--num-mel-bins",
    "--low-freq",
    "--high-freq",
    "--num-ceps",
    "--use-energy",
    "--energy-floor",
    "--cepstral-lifter",
    "--allow-upsample",
    "--channel",
}
# To set an option of a stage is to ask for that stage.
_STAGE_OPTIONS = {
    ("vad_method", "speech"): ("vad_range",),
    ("vad_method", "energy"): (
        "vad_energy_threshold",
        "vad_energy_mean_scale",
        "vad_frames_context",
        "vad_proportion_threshold",
    ),
    ("cmvn", "sliding"): SLIDING_SETTINGS,
}


class FrontEndCommand(Command):
    """--kaldi changes the other options' defaults."""

    def implied_defaults(self, line: CommandLine) -> dict[str, Any]:
        stages = dict(stage for stage, names in _STAGE_OPTIONS.items() if line.values.keys() & names)
        return KALDI_DEFAULTS | stages if line.values.get("kaldi") else stages


class MfccCommand(FrontEndCommand):
    """It knows every option of compute-mfcc-feats."""

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        for flag, kind in _IDLE.items():
            self._add_hidden(flag, kind)
        for flag, value in _FIXED.items():
            self._add_hidden(flag, type(value), default=value, callback=_refuse_change)

    def _add_hidden(self, flag: str, kind: type, **keywords: Any) -> None:
        self._add(flag, "", type=kind, is_flag=kind is bool, hidden=True, expose_value=False, **keywords)

    def implied_defaults(self, line: CommandLine) -> dict[str, Any]:
        for path, assignments in line.configs.items():
            if "kaldi" not in line.values and all(assignment.flag in _MFCC_OPTIONS for assignment in assignments):
                raise DellkError(
                    f"{path} could be a conf of Kaldi's, whose defaults and cepstra are not dellk's; add --kaldi for "
                    "Kaldi's cepstra, or --kaldi=false, there or here, for dellk's features"
                )
        return super().implied_defaults(line)


def _refuse_change(_: click.Context, option: click.Parameter, value: object) -> None:
    if value != option.default:
        raise DellkError(
            f"{option.opts[0]}={str(value).lower()} is not supported; leave it out, or make the cepstra with "
            "compute-mfcc-feats and give them to finish-feats"
        )
