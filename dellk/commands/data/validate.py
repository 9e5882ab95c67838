"""validate: every problem of a DATA directory at once."""

import click

from dellk.commands.command import arguments, command
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.validation import validate_data


@command("validate", output=None, example="dellk validate data")
@arguments("DATA")
@click.option("--skip-failed", is_flag=True, help="Only warn of missing audio and features.")
def validate(data: str, skip_failed: bool, columns: ListSettings) -> None:
    """DATA has train/, test/ and trials, and may have enroll/, background/ and cohort/. It finds missing files, duplicate
    and unknown ids, and evaluation speakers or recordings in the training parts.
    """
    validate_data(data, skip_failed, columns=columns)
