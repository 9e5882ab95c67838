"""Commands for pretrained networks."""

import click

COMMANDS: list[click.Command] = []
