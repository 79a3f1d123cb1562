"""Each group's DI in its band, with its alerts marked."""

from collections.abc import Sequence

import numpy as np

from monitor.export.rendering.charts import band_chart
from monitor.export.rendering.document import Charts
from monitor.signals.curves import Curve
from monitor.signals.report import Incident

_MOST = 24


def band_charts(curves: Sequence[Curve], floor: float, alerts: Sequence[Incident]) -> Charts:
    """Past `_MOST`, the groups with alerts come first."""
    spans: dict[tuple[str, str], list[tuple[float, float | None]]] = {}
    for alert in alerts:
        if alert.signal == "di_drift":
            spans.setdefault((alert.attribute, alert.group), []).append((alert.start, alert.end))
    defined = [curve for curve in curves if np.isfinite(curve.values).any()]
    figures = []
    for own in sorted(defined, key=lambda curve: curve.key not in spans)[:_MOST]:
        chart = band_chart(
            own.times, own.values, own.lower, own.upper, floor, spans.get(own.key, ())
        )
        figures.append((f"{own.key.attribute}: {own.key.group} against {own.reference}", chart))
    return Charts(figures)
