"""What happened in a period: its incidents, each model's DI by month, and what was changed."""

from monitor.config.periods import Period
from monitor.config.settings import Settings
from monitor.incidents.events import Event, events_of
from monitor.signals.stored import incidents_of
from monitor.store.store import Store


def events_between(
    store: Store, settings: Settings, model: str | None, period: Period
) -> list[Event]:
    """Those that fired at some time in the period, oldest first, of removed models too."""
    events = events_of(store, incidents_of(store, model), {})
    if not events:
        settings.chosen(model)
    zones = {each.name: each.timezone for each in settings.models}
    bounds = {zone: period.bounds(zone) for zone in {"UTC", *zones.values()}}

    def overlaps(event: Event) -> bool:
        start, end = bounds[zones.get(event.leader.model, "UTC")]
        return event.start < end and (event.end is None or event.end >= start)

    return list(filter(overlaps, events))
