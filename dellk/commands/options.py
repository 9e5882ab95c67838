"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from dellk.io.lists.text import parse_channel


def option(flag: str, metavar: str, help: str, **keywords: Any) -> Callable[[Callable[..., None]], Any]:
    """One that takes a word, such as a file's name, which the help shows as `metavar`."""
    return click.option(flag, metavar=metavar, help=help, **keywords)


channel_option = click.option(
    "--channel",
    type=click.Choice([*map(str, range(-1, 64)), "a", "b"], case_sensitive=False),
    metavar="N|A|B",
    callback=lambda _, __, text: None if text is None else parse_channel(text),
    help="The channel of multi-channel audio, counted from 0.",
)
first_order_option = click.option(
    "--first-order", is_flag=True, help="Write matrices of [count, sum of frames], for GSV."
)
vad_option = click.option("--vad", "vad_table", metavar="TABLE", help="Take decisions from a table such as vad.scp.")


output_option = option("--output", "FILE", "Write here, not to standard output.", default="-")
data_option = option("--data", "DATA", "Explain the errors with the speakers, sessions and files of DATA or EXP/lists.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def condition_options(function: Callable[..., None]) -> Any:
    by = option("--by", "COLUMN", "Add results for each value of this key column.", multiple=True)
    sex = option("--spk2gender", "FILE", "Add results for each sex, from a spk2gender of models or speakers.")
    return by(sex(function))


keys_option = option("--keys", "FILE", "Use only the entries named in this file's first column.")
copies_option = option("--copies", "VECTORS", "Vectors of augmented audio, with the same keys.", multiple=True)
