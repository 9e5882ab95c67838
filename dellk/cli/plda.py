"""Commands that train projections and PLDA."""

import click

COMMANDS: list[click.Command] = []
