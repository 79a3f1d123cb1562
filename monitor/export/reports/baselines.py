"""The baselines in use."""

import numpy as np

from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.status import Json
from monitor.signals import stored
from monitor.signals.report import DISPARATE_IMPACT
from monitor.signals.state import Learned
from monitor.stats.arrays import defined
from monitor.stats.families import Ratio
from monitor.store.store import Store


def baselines_json(store: Store, model: Model) -> Json:
    state = stored.load(store, model).state
    baseline = state.baseline
    statistics = baseline.statistics if baseline else {}
    impact = statistics.get(DISPARATE_IMPACT.name)
    return {
        "model": model.name,
        "version": baseline and baseline.version,
        "disparate_impact": _usual_ratios(impact) if impact else [],
        "baselines": [
            {
                "of": name,
                "version": baseline.version,
                "start": rfc3339(float(learned.accepted_start.min())),
                "end": rfc3339(min(float(learned.accepted_end.max()), baseline.time)),
                "frozen": bool(learned.frozen.all()),
            }
            for name, learned in sorted(statistics.items())
            if baseline
        ],
        "accepted": [
            {
                "time": rfc3339(accepted.time),
                "start": rfc3339(accepted.start),
                "end": accepted.end and rfc3339(accepted.end),
                "reason": accepted.reason,
            }
            for accepted in state.acceptances
        ],
    }


@np.errstate(all="ignore")
def _usual_ratios(learned: Learned) -> list[Json]:
    ratios, sizes = Ratio().value(learned.accepted[:4]).tolist(), learned.accepted[0].tolist()
    return [
        {
            "attribute": key.attribute,
            "group": key.group,
            "di": defined(ratios[place]),
            "decisions": sizes[place],
            "dispersion": 1 + float(learned.noise.excess[place, 0]),
            "frozen": bool(learned.frozen[place]),
        }
        for place, key in enumerate(learned.keys)
        if key.group not in NO_GROUP
    ]
