"""The `dellk` program."""

import inspect
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

import click

from dellk import __version__
from dellk.cli import backend, choice, data, deploy, ivectors, networks, plda, recipes, scores, speech, tools, vectors
from dellk.errors import DellkError

_PAPER = (
    "extract-mfcc", "train-ubm", "accumulate-stats", "make-supervectors", "train-nap", "train-svm", "score", "tnorm",
    "eval",
)  # fmt: skip
_GROUPS: dict[str, Sequence[click.Command]] = {
    "Setting up": data.COMMANDS,
    "Using a trained model": deploy.COMMANDS,
    "More on features and UBMs": speech.COMMANDS,
    "More on vectors and back ends": [
        *backend.COMMANDS, *vectors.COMMANDS, *ivectors.COMMANDS, *networks.COMMANDS, *plda.COMMANDS
    ],
    "More on scores and results": scores.COMMANDS,
    "Files and jobs": tools.COMMANDS,
    "Steps of the recipes": [*recipes.COMMANDS, *choice.COMMANDS],
}  # fmt: skip
_COMMANDS = {str(one.name): one for commands in _GROUPS.values() for one in commands}
SECTIONS = {"The paper's steps, in order": [_COMMANDS[name] for name in _PAPER]} | {
    title: [one for one in commands if one.name not in _PAPER] for title, commands in _GROUPS.items()
}


def _summary(command: click.Command) -> str:
    """The whole first paragraph of its help. Click's own summary ends at the first full stop, as in "(eq. 3)"."""
    return " ".join(inspect.cleandoc(command.help or "").partition("\n\n")[0].split())


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(one.name).ljust(width), _summary(one)) for one in commands])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader, such as head, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:  # dying of the signal is what makes a calling shell script stop too
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        except (DellkError, OSError, MemoryError) as error:
            cause = (
                f"out of memory ({error}); use more memory or smaller inputs"
                if isinstance(error, MemoryError)
                else error
            )
            click.echo(f"dellk {ctx.invoked_subcommand}: error: {cause}", err=True)
            ctx.exit(1)


@click.group(
    "dellk", cls=_Program, commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)  # fmt: skip
@click.version_option(__version__, prog_name="dellk")
def program() -> None:
    """Speaker verification with discrete expected likelihood kernels.

    Inputs come first and the output last. A table is a Kaldi specifier (ark:, scp:, ark,scp:, ark,t:, -, pipes) or a
    path that ends in .ark or .scp.
    """


def main() -> None:
    for stop in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that partial files go and job arrays are cancelled
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    program(prog_name="dellk")
