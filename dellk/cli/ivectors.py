"""Commands that train i-vector extractors."""

import click

from dellk.cli.command import arguments, command
from dellk.settings.base import Run
from dellk.settings.baselines import IvectorSettings

_keys_option = click.option("--keys", metavar="FILE", help="Use only the entries named in this file's first column.")


@command("train-ivector", skips=True, example="dellk train-ivector --ivector-dim 200 ubm stats.scp extractor")
@arguments("UBM", "STATS", "EXTRACTOR>")
@_keys_option
def train_ivector(ubm: str, stats: str, output: str, keys: str | None, settings: IvectorSettings, run: Run) -> None:
    """Train an i-vector extractor by EM.

    STATS comes from accumulate-stats --first-order. The extractor holds its UBM; extract-vectors applies it. After an
    interruption, the same command goes on from EXTRACTOR.checkpoint.
    """
    from dellk.steps import ivectors

    ivectors.train_ivector(ubm, stats, output, keys, settings, run)


@command("accumulate-ivector", shards=True, example="dellk accumulate-ivector --job 2/8 extractor stats.scp acc.2")
@arguments("EXTRACTOR", "STATS", "ACC>")
@_keys_option
def accumulate_ivector(extractor: str, stats: str, output: str, keys: str | None, run: Run) -> None:
    """Gather one shard's sums for an i-vector EM step.

    The first EXTRACTOR comes from train-ivector --em-steps 0.
    """
    from dellk.steps import ivectors

    ivectors.accumulate_ivector(extractor, stats, output, keys, run)


@command("sum-ivector-accs", example="dellk sum-ivector-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ivector_accs(accs: tuple[str, ...], output: str) -> None:
    """Add up the i-vector sums of all shards."""
    from dellk.steps import ivectors

    ivectors.sum_ivector_accs(list(accs), output)


@command("update-ivector", example="dellk update-ivector extractor acc.1 acc.2 extractor.next")
@arguments("EXTRACTOR", "ACCS...", "NEW_EXTRACTOR>")
def update_ivector(extractor: str, accs: tuple[str, ...], output: str, run: Run) -> None:
    """Finish an i-vector EM step from its sums.

    ACCS is the output of sum-ivector-accs, or all the shards.
    """
    from dellk.steps import ivectors

    ivectors.update_ivector(extractor, list(accs), output, run)


COMMANDS: list[click.Command] = [train_ivector, accumulate_ivector, sum_ivector_accs, update_ivector]
