"""Commands that train i-vector extractors."""

import click

COMMANDS: list[click.Command] = []
