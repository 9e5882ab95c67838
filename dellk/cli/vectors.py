"""Commands from features or audio to vectors, and from vectors to others."""

import click

COMMANDS: list[click.Command] = []
