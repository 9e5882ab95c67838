"""What all commands share: options made from settings, --config, --threads, --job, --resume, and clean errors."""

import dataclasses
import functools
import inspect
import logging
import re
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

import click

from dellk.commands.kaldi_options import CommandLine, read_command_line
from dellk.commands.pipes import refuse_stray_pipes
from dellk.commands.process import configure_process
from dellk.io.store import ledger
from dellk.parallel import granted_cores
from dellk.settings.base import Run, Settings, flag_name

Decorator = Callable[[Callable[..., None]], Any]

_MAX_DEFAULT_THREADS = 16  # each holds a batch in memory
_NOT_RESULTS = ("config", "threads", "resume", "overwrite", "check_options")  # these do not change what is written


def _job(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    number, count = map(int, match.groups()) if match else (0, 0)
    if not 1 <= number <= count:
        raise click.BadParameter(f"{text!r} must be I/N with I from 1 to N, such as 2/8")
    return number, count


class Command(click.Command):
    """A callback's parameters that are annotated with a settings class or `Run` are built from their options.

    One that is named `output` brings --resume and --overwrite.
    """

    callback: Callable[..., None]

    def __init__(
        self,
        name: str,
        *,
        example: str,
        shards: bool = False,
        skips: bool = False,
        blas: bool = False,
        writes: str | Collection[str] | Callable[[Mapping[str, Any]], Collection[str]] = (),
        files: Callable[[str], list[str | None]] | None = None,
        has_record: bool = False,
        **keywords: Any,
    ) -> None:
        super().__init__(name, epilog=f"\b\nExample:\n  {example}", **keywords)
        self.blas = blas
        self.writes, self.files, self.has_record = writes, files, has_record
        self.hints = inspect.get_annotations(self.callback)
        self.settings = {
            name: hint for name, hint in self.hints.items() if inspect.isclass(hint) and issubclass(hint, Settings)
        }
        self.params += [_option(field) for kind in self.settings.values() for field in dataclasses.fields(kind)]
        if shards:
            self._add("--job", "Do only shard I of N, counted from 1.", type=_job, metavar="I/N")
        if shards or skips:
            self._add("--skip-failed", "Go on without entries that fail; they are listed and recorded.", is_flag=True)
        if "output" in self.hints:
            self._add("--resume", "Do nothing if the output is up to date with these inputs and options.", is_flag=True)
            self._add("--overwrite", "Replace an existing output, even if it is another kind of file.", is_flag=True)
        self._add(
            "--threads",
            "The number of threads. [default: the cores granted; 1 with --job]",
            type=click.IntRange(1, 1024),
            metavar="N",
        )
        self._add(
            "--config --conf", "Read options from this file's name=value lines first.", multiple=True, metavar="FILE"
        )
        self._add("--check-options", "Check the options, and stop.", is_flag=True, hidden=True)

    def _add(self, names: str, help: str, **keywords: Any) -> None:
        self.params.append(click.Option(names.split(), help=help, **keywords))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if not args:
            raise click.exceptions.NoArgsIsHelpError(ctx)
        line = read_command_line(args, self)
        ctx.default_map = self.implied_defaults(line) | line.values
        if line.values.get("check_options"):  # a recipe refuses a bad option of its last step before the first starts
            ctx.allow_extra_args = True
            options: list[click.Parameter] = [param for param in self.params if isinstance(param, click.Option)]
            click.Command(self.name, params=options).parse_args(ctx, line.others)
            self._built_settings(ctx.params)
            ctx.exit()
        return super().parse_args(ctx, line.others)

    def implied_defaults(self, line: CommandLine) -> dict[str, Any]:
        """The defaults that other options change."""
        return {}

    def _built_settings(self, given: dict[str, Any]) -> dict[str, Settings]:
        return {
            name: kind(**{field.name: given[field.name] for field in dataclasses.fields(kind)})
            for name, kind in self.settings.items()
        }

    def invoke(self, ctx: click.Context) -> None:
        given = ctx.params
        if ctx.allow_interspersed_args:  # or else the words are another program's
            refuse_stray_pipes(self.params, given)
        job = given.get("job")
        is_shard = job and job[1] > 1
        threads = given["threads"] or granted_cores(1 if is_shard else _MAX_DEFAULT_THREADS)
        if ctx.obj:  # the process is the command's own
            configure_process(threads, threads if self.blas else 1)
        logging.basicConfig(format=f"dellk {self.name}: %(message)s", force=True)
        logging.getLogger("dellk").setLevel(logging.INFO)
        arguments = {name: given[name] for name in self.hints if name in given} | self._built_settings(given)
        if "run" in self.hints:
            arguments["run"] = Run(threads, job, given.get("skip_failed", False), can_skip="skip_failed" in given)
        action: Callable[[], None] = functools.partial(self.callback, **arguments)
        if "output" in self.hints:
            from dellk.commands.overwrite import guarded  # it loads NumPy, which `run` does without

            action = guarded(action, self, given)
        if given.get("resume"):
            from dellk.runner.resume import resumable

            parameters = {key: value for key, value in given.items() if key not in _NOT_RESULTS}
            resumable(str(self.name), parameters, given["output"], action)
        else:
            with ledger.tracing():
                action()


def command(name: str, cls: type[Command] = Command, **keywords: Any) -> Callable[[Callable[..., None]], Command]:
    """`shards` adds --job, `skips` --skip-failed, and `blas` gives the threads to matrix products.

    `writes` names the kinds of file that the output may replace, or finds them from the arguments. A command that takes
    any number of inputs like its output names none, as a forgotten output would cost the last input. `files` lists the
    files that an unusual output stands for. `has_record` says that it has a record, as tables and scores always do.
    """
    return click.command(name, cls, **keywords)


def arguments(*names: str) -> Decorator:
    """`NAME` is passed as `name`, and `NAME...` as a tuple. `NAME>` is the output, passed as `output`."""

    def decorate(function: Callable[..., None]) -> Any:
        for name in reversed(names):
            variable = "output" if name.endswith(">") else re.split(r"\W", name)[0].lower()
            count = -1 if name.endswith("...") else 1
            argument = click.argument(
                variable, metavar=name.rstrip(">"), type=click.Path(readable=False), nargs=count, required=True
            )
            function = argument(function)
        return function

    return decorate


def _option(field: dataclasses.Field[Any]) -> click.Option:
    name, default = flag_name(field.name), field.default
    help, choices = field.metadata["help"], field.metadata["choices"]
    if field.type is bool:
        names = f"{name}/--no-{name[2:]}" if default else name
        return click.Option([names], is_flag=True, default=default, help=help, show_default=bool(default))
    kind, *_ = typing.get_args(field.type) or [field.type]  # float, of `float | None`
    if choices:
        kind = click.Choice(choices, case_sensitive=False)
    if default is dataclasses.MISSING:
        return click.Option([name], type=kind, required=True, help=help)
    return click.Option([name], type=kind, default=default, help=help, show_default=default != "")
