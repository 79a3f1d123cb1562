"""What counting remembers from one batch to the next."""

from collections.abc import Iterable, Mapping
from functools import partial

from monitor.config.model import Model
from monitor.counting.ids import IdHasher, SeenIds
from monitor.counting.joining.halves import HALVES, HALVES_KEEP
from monitor.counting.joining.join import keep_of
from monitor.counting.joining.waiting import Waiting
from monitor.counting.ledger import OpenLedger, ledger_of, traits_of
from monitor.counting.parsing.vocabulary import Vocabulary


class CounterState:
    """Spellings, ids and waiting records. Each is a draft on top of what a store has confirmed.

    A `Counter` adds to the draft, and a store's `Writer` confirms it. Without a store, all that
    was read stays a draft.
    """

    def __init__(
        self,
        models: Iterable[Model],
        ledgers: Mapping[str, OpenLedger] | None = None,
        hasher: IdHasher | None = None,
        watched: bool = False,
    ) -> None:
        """Counts are `watched` if they are for the daemon or a backtest: see `Vocabulary`."""
        models = list(models)
        self.ledgers = ledgers or {
            model.name: OpenLedger(ledger_of(model), traits_of(model)) for model in models
        }
        self.hasher = hasher or IdHasher()
        self.vocabulary = Vocabulary(watched)
        self.ids = SeenIds()
        self.waiting = {HALVES: Waiting(HALVES, lambda parts: HALVES_KEEP)}
        """By scope: the halves of inference logs, and the ledger of each model with joins."""
        for model in models:
            if model.joins.by_kind:
                scope = self.ledgers[model.name].key
                self.waiting[scope] = Waiting(scope, partial(keep_of, model))
