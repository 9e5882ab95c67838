"""The front end's commands, on which Kaldi's options and confs mean what they mean in Kaldi."""

import dataclasses
from typing import Any

import click

from dellk.commands.command import Command
from dellk.commands.kaldi_options import Pair, named_options, split_arguments
from dellk.errors import DellkError
from dellk.io.lists.config import parse_boolean
from dellk.settings.base import flag_name
from dellk.settings.frontend import KALDI_DEFAULTS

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
_IMPLIED: dict[Pair, tuple[str, ...]] = {
    ("--vad-method", "speech"): ("--vad-range",),
    ("--vad-method", "energy"): (
        "--vad-energy-threshold",
        "--vad-energy-mean-scale",
        "--vad-frames-context",
        "--vad-proportion-threshold",
    ),
    ("--cmvn", "sliding"): ("--cmn-window", "--min-cmn-window", "--center", "--norm-vars"),
}


class FrontEndCommand(Command):
    """--kaldi changes the other options' defaults."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        configs, given, others = split_arguments(args, named_options(self), ctx.allow_interspersed_args)
        pairs = [pair for _, config in configs for pair in config] + [pair for pair in given if pair[0] != "--config"]
        chosen = dict(pairs)
        self._check(configs, chosen)
        defaults: list[Pair] = []
        if "--kaldi" in chosen and parse_boolean("--kaldi", chosen["--kaldi"]):
            fields = {field.name for kind in self.settings.values() for field in dataclasses.fields(kind)}
            defaults = [(flag_name(name), str(value)) for name, value in KALDI_DEFAULTS.items() if name in fields]
        defaults += [pair for pair, names in _IMPLIED.items() if chosen.keys() & names]
        words = [name if value is None else f"{name}={value}" for name, value in defaults + pairs]
        return super().parse_args(ctx, words + others)

    def _check(self, configs: list[tuple[str, list[Pair]]], chosen: dict[str, str | None]) -> None:
        return


class MfccCommand(FrontEndCommand):
    """It knows every option of compute-mfcc-feats."""

    def __init__(self, name: str, **keywords: Any) -> None:
        super().__init__(name, **keywords)
        for flag, kind in (_IDLE | {flag: type(value) for flag, value in _FIXED.items()}).items():
            form: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": kind}
            self.params.append(click.Option([flag], hidden=True, expose_value=False, **form))

    def _check(self, configs: list[tuple[str, list[Pair]]], chosen: dict[str, str | None]) -> None:
        for path, pairs in configs:
            if "--kaldi" not in chosen and all(name in _MFCC_OPTIONS for name, _ in pairs):
                raise DellkError(
                    f"{path} could be a conf of Kaldi's, whose defaults and cepstra are not dellk's; add --kaldi for "
                    "Kaldi's cepstra, or --kaldi=false, there or here, for dellk's features"
                )
        for flag in chosen.keys() & _FIXED.keys():
            fixed, text = _FIXED[flag], chosen[flag]
            value = parse_boolean(flag, text) if isinstance(fixed, bool) else named_options(self)[flag].type(text)
            if value != fixed:
                raise DellkError(
                    f"{flag}={str(value).lower()} is not supported; leave it out, or make the cepstra with "
                    "compute-mfcc-feats and give them to finish-feats"
                )
