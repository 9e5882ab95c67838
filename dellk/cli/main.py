"""The `dellk` program."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

import click

from dellk import __version__
from dellk.cli import backend, choice, data, deploy, ivectors, networks, plda, recipes, scores, speech, tools, vectors
from dellk.errors import DellkError

SECTIONS: dict[str, Sequence[click.Command]] = {
    "Setting up": data.COMMANDS,
    "Speech to counts": speech.COMMANDS,
    "Counts to scores": [*backend.COMMANDS, *vectors.COMMANDS, *ivectors.COMMANDS, *networks.COMMANDS, *plda.COMMANDS],
    "Scores to results": scores.COMMANDS,
    "Using a trained model": deploy.COMMANDS,
    "Files and jobs": [*tools.COMMANDS, *recipes.COMMANDS, *choice.COMMANDS],
}


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(one.name).ljust(17), one.get_short_help_str(200)) for one in commands])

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
    "dellk", cls=_Program, commands=[one for commands in SECTIONS.values() for one in commands],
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
