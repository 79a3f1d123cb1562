"""Each group's DI in its band, with its alerts marked."""

from collections.abc import Sequence

import numpy as np

from monitor.export.rendering.charts import band_chart
from monitor.export.rendering.document import Charts
from monitor.signals.curves import Curve
from monitor.signals.report import Incident

MOST = 24


def band_charts(curves: Sequence[Curve], floor: float, alerts: Sequence[Incident]) -> Charts:
    """Past `MOST`, the groups with alerts come first."""
    spans: dict[tuple[str, str], list[tuple[float, float | None]]] = {}
    for own in alerts:
        if own.signal == "di_drift":
            spans.setdefault((own.attribute, own.group), []).append((own.start, own.end))
    defined = [curve for curve in curves if np.isfinite(curve.values).any()]
    return Charts(
        [
            (
                f"{own.key.attribute}: {own.key.group} against {own.reference}",
                band_chart(
                    *own[2:], floor=floor, alerts=spans.get(own.key, ()), width=5.6, height=2
                ),
            )
            for own in sorted(defined, key=lambda curve: curve.key not in spans)[:MOST]
        ]
    )
