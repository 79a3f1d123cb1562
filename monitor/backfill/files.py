"""Loads a file in one transaction. It is known again by its bytes."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from monitor.backfill.draft import Draft, skipped
from monitor.backfill.loader import Loader
from monitor.backfill.recognition import ContentDigests, content_digests
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import Counter, Rows
from monitor.counting.inputs import OnProgress
from monitor.counting.ledger import ledger_of
from monitor.counting.reasons import ALREADY_LOADED, REPEATS
from monitor.sources.files.opening import File
from monitor.store.loaded_files import NO_MARK, LoadedFile


def load_file(loader: Loader, file: File, kind: Kind, progress: OnProgress) -> Rows:
    """Where models differ in what is new to them, the rows are of those that counted most."""
    content = content_digests(file, loader.known_sizes())
    marks = loader.find_marks([*content.beginnings, *content.whole])
    return _FileLoad(loader, file, kind, content, marks, progress).run()


class _Earlier(NamedTuple):
    """What of a file a model has counted before."""

    records: int
    """The number of them, from the file's start."""
    deleted: tuple[tuple[int, int], ...]
    """The minutes that have been deleted since."""
    is_whole: bool
    has_untried: bool
    """Some of its rows were rejected, under settings that read records otherwise."""


@dataclass(frozen=True)
class _FileLoad:
    loader: Loader
    file: File
    kind: Kind
    content: ContentDigests
    marks: list[LoadedFile]
    progress: OnProgress

    def run(self) -> Rows:
        # Models differ in what they have of a file if one was added, or had a period deleted.
        alike: dict[_Earlier, list[Model]] = defaultdict(list)
        models = self.loader.settings.models
        takers = [model for model in models if self.kind in model.joins.by_kind]
        for model in takers or models:
            alike[self._earlier(model)].append(model)
        results = [self._load(earlier, group) for earlier, group in alike.items()]
        return max(results, key=lambda rows: rows.counted)

    def _marks_of(self, model: Model) -> list[LoadedFile]:
        scope = self.loader.scope(model, self.kind)
        return [mark for mark in self.marks if mark.ledger == scope]

    def _earlier(self, model: Model) -> _Earlier:
        marks = self._marks_of(model)
        longest = max(marks, key=lambda mark: mark.records, default=NO_MARK)
        is_whole = any(mark.digest in self.content.whole for mark in marks)
        rejected, _ = self._trial_digests(model)
        has_untried = is_whole and self._trials_of(model) == {rejected}
        if has_untried and model.fields.id:  # its ids tell which rows have counted
            return _Earlier(0, (), is_whole, has_untried)
        return _Earlier(longest.records, tuple(longest.deleted_spans), is_whole, has_untried)

    def _trial_digests(self, model: Model) -> tuple[str, str]:
        """Of the marks that some rows were rejected, and that these settings have had them."""
        return f"{self.content.digest} rejected", f"{self.content.digest} {ledger_of(model)}"

    def _trials_of(self, model: Model) -> set[str]:
        marks = self.loader.find_marks(self._trial_digests(model))
        return {mark.digest for mark in marks if mark.ledger == self.loader.scope(model, self.kind)}

    def _load(self, earlier: _Earlier, models: list[Model]) -> Rows:
        if earlier.is_whole and earlier.records and not earlier.deleted:
            if earlier.has_untried:
                self.loader.result.refusals.append(
                    f"{self.file.name} was loaded under other settings, which rejected some of its"
                    " rows. To count those, take its period out with `fairmon counts delete`, and"
                    " load it again"
                )
            return skipped(earlier.records)
        return self.loader.commit(self.file.name, models, partial(self._count, earlier)).rows

    def _count(self, earlier: _Earlier, counter: Counter) -> Draft:
        draft = Draft(counter, self.loader.now)
        batches = self.loader.batches(counter.models, self.kind, self.file, self.progress)
        draft.count(batches, counted_before=earlier.records, deleted=list(earlier.deleted))
        draft.finish()
        if earlier.deleted or not earlier.records:
            self.loader.drop_copies(draft, self.file)
        # Equal counts in two partitions are different decisions.
        if not earlier.records and not self.file.folder_values:
            self.loader.refuse_repeats(draft, self.file.name)
        # A file of which nothing counted may be loaded again once the settings are right.
        is_loaded = draft.rows.counted or ALREADY_LOADED in draft.rows.rejected
        for model in counter.models:
            restored = [mark for mark in self._marks_of(model) if mark.deleted]
            draft.old_marks += restored
            draft.new_marks += [mark._replace(deleted=None) for mark in restored]
            mark = self._new_mark(draft, model, earlier)
            if is_loaded and not earlier.is_whole:
                draft.new_marks.append(mark)
            if earlier.has_untried:
                draft.keep_rejections(model, list(earlier.deleted))
            has_rejected = (
                is_loaded and not earlier.is_whole and draft.rows.rejected.keys() - REPEATS
            )
            if self.kind is Kind.DECISIONS and (has_rejected or earlier.has_untried):
                missing = set(self._trial_digests(model)) - self._trials_of(model)
                draft.new_marks += [mark._replace(digest=one, size=0) for one in missing]
        return draft

    def _new_mark(self, draft: Draft, model: Model, earlier: _Earlier) -> LoadedFile:
        scope = self.loader.scope(model, self.kind)
        mark = LoadedFile(self.content.digest, scope, self.content.size, records=draft.rows.read)
        # The times in a file that has grown are not all known, since its start was not counted.
        if self.kind is Kind.DECISIONS and not earlier.records and model.name in draft.spans:
            first, last = draft.spans[model.name]
            return mark._replace(first=first, last=last)
        return mark
