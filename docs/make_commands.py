"""Print docs/commands.md from the commands themselves. `make docs` runs this."""

import click

from dellk.commands.main import SECTIONS, program

COMMON = "config threads resume overwrite job skip_failed score_columns trial_columns decimal_comma".split()
INTRODUCTION = """\
| common option | meaning |
|---|---|
| `--config FILE`, `--conf FILE` | Read options from lines of `name=value` or `--name=value`. The command line \
overrides them. A boolean takes `=true` or `=false`. |
| `--threads N` | Use N threads. The default is the number of cores that were granted, or 1 with `--job`. |
| `--job I/N` | Do only shard I of N ([job arrays](clusters.md#job-arrays)). |
| `--skip-failed` | Go on without entries that fail ([bad input](formats.md#when-input-is-bad)). |
| `--resume` | Do nothing if the output is up to date ([resuming](clusters.md#resuming)). |
| `--overwrite` | Replace a file that would otherwise be [kept](formats.md#what-a-command-will-replace). |
| `--score-columns`, `--trial-columns`, `--decimal-comma` | Say how to read an ambiguous [list](data.md). |"""


def print_command(command, described):
    """`described` maps each option's help to the first command that has it, so that it is printed once."""
    context = click.Context(command, info_name=command.name)
    example = command.epilog.partition("Example:\n")[2].replace("\n  ", "\n").strip()
    print(f"\n### {command.name}\n\n`dellk {command.name} {' '.join(command.collect_usage_pieces(context))}`\n")
    print(f"{' '.join(command.help.split())}\n\n```bash\n{example}\n```\n")
    shared = {}
    for option in command.params:
        record = isinstance(option, click.Option) and option.name not in COMMON and option.get_help_record(context)
        if not record:
            continue
        if (first := described.setdefault(record, command.name)) == command.name:
            print(f"- `{record[0]}`: {' '.join(record[1].split())}")
        else:
            shared.setdefault(first, []).append(f"`{option.opts[0]}`")
    for first, names in shared.items():
        print(f"- As for [{first}](#{first}): {', '.join(names)}")
    print("- Common:", ", ".join(f"`{option.opts[0]}`" for option in command.params if option.name in COMMON))


def main():
    print("# Commands\n\n`make docs` generates this page, and `dellk COMMAND --help` says the same.\n")
    print(" ".join(program.help.partition("\n\n")[2].split()), INTRODUCTION, sep="\n\n")
    described = {}
    for title, names in SECTIONS.items():
        print(f"\n## {title}")
        for name in names:
            print_command(program.get_command(click.Context(program), name), described)


if __name__ == "__main__":
    main()
