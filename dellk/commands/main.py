"""The `dellk` program."""

import functools
import importlib
import inspect
import os
import signal
import sys
from itertools import chain
from typing import Any

import click

from dellk import __version__
from dellk.commands import backend, data, deploy, extractors, features, jobs, scoring, training
from dellk.commands.process import set_blas_threads
from dellk.errors import DellkError

_PAPER = "extract-mfcc train-ubm accumulate-stats make-supervectors train-nap train-svm score tnorm eval".split()
_PACKAGES = {
    "Setting up": data,
    "Training the best system": training,
    "Using a trained model": deploy,
    "Features and networks": features,
    "UBMs, statistics and vectors": extractors,
    "Back ends": backend,
    "Scores and results": scoring,
    "Files and jobs": jobs,
}
_PACKAGE_OF = {name: package for package in _PACKAGES.values() for name in package.COMMANDS}
SECTIONS = {"The paper's steps, in order": _PAPER} | {
    title: [name for name, listing in package.COMMANDS.items() if name not in _PAPER and not listing.hidden]
    for title, package in _PACKAGES.items()
}


@functools.cache
def _load(name: str) -> click.Command:
    package = _PACKAGE_OF[name]
    listing = package.COMMANDS[name]
    module, function = listing.function.split(":")
    command: click.Command = getattr(importlib.import_module(f"{package.__name__}.{module}"), function)
    command.help = f"{listing.summary}\n\n{inspect.cleandoc(command.help or '')}".strip()
    return command


class _Program(click.Group):
    """A command's module is imported only when that command is asked for."""

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load(name) if name in _PACKAGE_OF else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # The launcher's tasks choose their own threads, and a program that has loaded NumPy keeps its own settings.
        if args[0] != "run" and "numpy" not in sys.modules:
            ctx.obj = True  # the command may configure the process
            set_blas_threads(1)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _PACKAGE_OF[name].COMMANDS[name].summary) for name in names])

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
            cause = str(error)
            if isinstance(error, MemoryError):
                cause = f"out of memory ({error}); use more memory or smaller inputs"
            click.echo(f"dellk {ctx.invoked_subcommand}: error: {cause}", err=True)
            ctx.exit(1)


@click.group(
    "dellk",
    cls=_Program,
    # click looks at these names to suggest one for a mistyped command.
    commands=dict.fromkeys(chain(*SECTIONS.values())),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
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
