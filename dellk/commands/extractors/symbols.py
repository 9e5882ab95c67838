"""train-vocab and count-symbols: counts from symbol sequences or from Kaldi posteriors."""

from contextlib import AbstractContextManager
from typing import Any

import click

from dellk.commands.command import arguments, command
from dellk.errors import BadEntry, DellkError
from dellk.extractors.ngrams import Vocabulary
from dellk.io.kaldi.objects import read_posteriors
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.symbols import open_sequences
from dellk.io.store.kinds import TABLE
from dellk.io.store.records import Record
from dellk.io.store.trained import load_quantizer, save_vocabulary
from dellk.runner.loop import Loop, log
from dellk.runner.values import require_finite
from dellk.settings.base import Run
from dellk.settings.extractors import VocabularySettings
from dellk.sparse import SparseVector

_MAX_EVENTS = 100_000_000


@command(
    "train-vocab", writes="vocabulary", skips=True, example="dellk train-vocab --unit char --order 4 train/text vocab"
)
@arguments("SYMBOLS", "VOCAB>")
@click.option("--posteriors", is_flag=True, help="SYMBOLS is a table of Kaldi posteriors.")
def train_vocab(symbols: str, output: str, posteriors: bool, settings: VocabularySettings, run: Run) -> None:
    """SYMBOLS has lines of a key and its symbols, or is a table of integer vectors such as an alignment."""
    with _open(symbols, posteriors, one_pass=True) as table, Loop(run, "sequences") as loop:
        sequences = (sequence for _, sequence in loop.each(table, _checked))
        vocabulary = Vocabulary.from_posteriors(sequences) if posteriors else Vocabulary.from_texts(sequences, settings)
    log.info("the vocabulary has %d events", len(vocabulary.prior))
    save_vocabulary(output, vocabulary)


@command("count-symbols", writes=TABLE, shards=True, example="dellk count-symbols vocab test/text counts.ark")
@arguments("VOCAB", "SYMBOLS", "STATS>")
def count_symbols(vocab: str, symbols: str, output: str, run: Run) -> None:
    vocabulary, lineage = load_quantizer(vocab, "vocabulary")
    assert isinstance(vocabulary, Vocabulary)

    def count(sequence: Any) -> SparseVector:
        counts = vocabulary.count(_checked(sequence))
        if not counts.values.any():
            raise BadEntry("none of its events is in the vocabulary")
        return counts

    loop = Loop(run, "sequences")
    with _open(symbols, vocabulary.settings is None, one_pass=not run.job) as table:
        loop.write_table(output, Record("statistics", lineage, job=run.job), loop.each(table, count))


def _open(source: str, posteriors: bool, one_pass: bool) -> AbstractContextManager[Table]:
    return open_table(source, one_pass=one_pass, parser=read_posteriors) if posteriors else open_sequences(source)


def _checked(sequence: Any) -> Any:
    if isinstance(sequence, SparseVector):
        require_finite(sequence)
        if sequence.values.min(initial=0) < 0 or sequence.dim > _MAX_EVENTS:
            raise DellkError(f"posteriors must not be negative, and their indices must be below {_MAX_EVENTS}")
    return sequence
