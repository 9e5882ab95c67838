"""Commands that the recipes call."""

import click

COMMANDS: list[click.Command] = []
