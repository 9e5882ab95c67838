"""The loop over utterances or models. It owns shards, threads, progress and the failure policy."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import ExitStack
from itertools import filterfalse, islice
from typing import Any, Self

from dellk.errors import BadEntry, DellkError, naming, some
from dellk.errors import log as log
from dellk.io.kaldi.entries import Entry, Index
from dellk.io.kaldi.table_reader import Table
from dellk.io.kaldi.table_writer import table_writer
from dellk.io.store import ledger
from dellk.io.store.records import Record
from dellk.parallel import batched_by_cost, ordered_map
from dellk.settings.base import Run
from dellk.sparse import Value

_GIVE_UP_AFTER = 100  # failures; by then the cause is a general one


def shard[Item](items: Iterable[Item], job: tuple[int, int] | None) -> Iterable[Item]:
    """Contiguous, with one extra item in each of the first shards, as Kaldi's split_scp.pl cuts them."""
    if job is None:
        return items
    listed = items if isinstance(items, Index) else list(items)
    return listed[shard_span(len(listed), job)]


def shard_span(length: int, job: tuple[int, int] | None) -> slice:
    number, count = job or (1, 1)
    size, extra = divmod(length, count)
    start = (number - 1) * size + min(number - 1, extra)
    return slice(start, start + size + (number <= extra))


def check_shards(jobs: dict[str, Sequence[int] | None]) -> list[str]:
    """The files in job order. They must be all the shards of one array, each once, or else none a shard."""
    numbered = {name: tuple(job) for name, job in jobs.items() if job}
    if not numbered:
        return list(jobs)
    counts = {count for _, count in numbered.values()}
    if len(counts) > 1 or len(numbered) < len(jobs):
        found = some([f"{name} ({'{}/{}'.format(*job) if job else 'whole'})" for name, job in jobs.items()], 8)
        raise DellkError(f"these are not the shards of one job array: {found}; remove the strays")
    count = counts.pop()
    present = {number for number, _ in numbered.values()}
    if absent := count - len(present):
        first = list(islice(filterfalse(present.__contains__, range(1, count + 1)), 20))
        more = f" and {absent - 20} more" if absent > 20 else ""
        raise DellkError(
            f"of {count} shards, these are missing: {some(first, 20)}{more}; run those jobs and list them all"
        )
    if len(numbered) > count:
        raise DellkError(f"{len(numbered)} files were given for {count} shards; list each shard once")
    return sorted(numbered, key=numbered.__getitem__)


class Loop:
    """Leaving the `with` block raises if entries failed and may not be skipped, so open outputs before it."""

    def __init__(self, run: Run, noun: str = "utterances") -> None:
        self.run, self.noun = run, noun
        self.done = 0
        self.failed: dict[str, str] = {}  # why, by key
        self._must_stop = False
        self._shows_bar = False
        self._bars = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._bars.close()
        if kind:
            return
        if self._must_stop or (self.failed and not self.done and not self.run.job):
            raise self._failure()
        for key, why in self.failed.items():
            log.warning("skipped %s: %s", key, why)
        log.info("%d %s done, %d failed", self.done, self.noun, len(self.failed))

    def fail(self, key: str, why: object, permitted: bool = False, lasting: bool = False) -> None:
        """--resume tries the step again, unless the failure is `lasting`: sure to recur on the same input files."""
        if not lasting:
            ledger.note_stream()  # the cause, such as a missing decoder, may go away without any file changing
        self.failed[key] = str(why)
        self._must_stop |= not (permitted or self.run.skip_failed)
        if self._must_stop and len(self.failed) >= _GIVE_UP_AFTER:
            raise self._failure(", and the rest were not tried")

    def fail_absent(self, keys: Iterable[str], table: Table) -> None:
        for key in keys:
            why = f"not in {table.name}"
            if earlier := table.record.failed.get(key):
                why += f", as it failed earlier: {earlier}"
            self.fail(key, why, lasting=True)

    def stop_if_failed(self) -> None:
        """Before costly work whose result would be thrown away."""
        if self._must_stop:
            raise self._failure()

    def progress[Item](self, items: Iterable[Item], total: int | None = None) -> Iterator[Item]:
        """A bar on a terminal, for the outermost loop only."""
        if self._shows_bar or not sys.stderr.isatty():
            yield from items
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        self._shows_bar = True
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bars.callback(setattr, self, "_shows_bar", False)
        with self._bars:
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            yield from self._bars.enter_context(bar).track(items, total, description=self.noun)

    def write_table(
        self, target: str, record: Record, results: Iterable[tuple[str, Value]], compress: bool = False
    ) -> None:
        """In place of the `with` block, for `results` that this loop makes as they are asked for."""
        with table_writer(target, record, compress) as write, self:
            for key, value in results:
                write(key, value)
            record.failed |= self.failed

    def each(self, table: Table, check: Callable[[Value], Any]) -> Iterator[tuple[str, Any]]:
        """As `values`, for this job's shard. An entry counts as done unless the caller fails it."""
        for key, value in self.values(table, check, shard(table.entries, self.run.job)):
            yield key, value
            if key not in self.failed:
                self.done += 1
        has_entries = self.done or self.failed or (isinstance(table.entries, Sized) and len(table.entries))
        if not (has_entries or table.record.job):  # a shard may be empty
            raise DellkError(f"{table.name} is empty, so no {self.noun} were read; check the step that wrote it")

    def values(
        self, table: Table, check: Callable[[Value], Any], entries: Iterable[Entry]
    ) -> Iterator[tuple[str, Any]]:
        """What `check` makes of each of these entries. A BadEntry fails just that one."""
        for entry in self.progress(entries):
            loaded = False
            try:
                value = entry.load()
                loaded = True
                with naming(f"{table.name}, key {entry.key}", keep=BadEntry):
                    checked = check(value)
            except BadEntry as error:
                why = f"{table.name}: {error}" if loaded else error
                self.fail(entry.key, why, table.permissive and not loaded, lasting=loaded)
            else:
                yield entry.key, checked

    def map_batches(
        self,
        compute: Callable[[list[Any]], Sequence[Any]],
        items: Iterable[tuple[str, Any]],
        cost: Callable[[Any], float],
        budget: float,
    ) -> Iterator[tuple[str, Any]]:
        """One result for each item, in order, computed on threads in batches."""

        def keyed(batch: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
            keys, values = zip(*batch, strict=True)
            return list(zip(keys, compute(list(values)), strict=True))

        batches = batched_by_cost(items, lambda item: cost(item[1]), budget)
        for results in ordered_map(keyed, batches, self.run.threads):
            yield from results

    def _failure(self, note: str = "") -> DellkError:
        lines = "".join(f"\n  {key}: {why}" for key, why in self.failed.items())
        remedy = "Nothing is left."
        if self._must_stop:
            remedy = "Mend them, or pass --skip-failed to go on without them." if self.run.can_skip else "Mend them."
        return DellkError(f"{len(self.failed)} failed{note}:{lines}\n{remedy}")
