"""Settings as commented YAML. What cannot be known is marked CHOOSE, and a guess CHECK."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from monitor.config.reading import FileOptions
from monitor.config.settings import Kafka
from monitor.counting.holidays import NoticedHolidays
from monitor.errors import InputError
from monitor.onboarding.guesses import (
    Field,
    Guesses,
    is_named_outcome,
    is_plainly_outcome,
    likely_favorable,
    likely_order,
)

_VALUES_SHOWN = 10
_LONGEST_VALUE = 60
_ALTERNATIVES = 8


def propose(
    guesses: Guesses,
    name: str,
    *,
    kafka: Kafka | None,
    files: FileOptions,
    favorable: Sequence[str],
    holidays: NoticedHolidays | None,
) -> str:
    _require_group_and_outcome(guesses)
    lines = [
        "# Proposed by `fairmon init`. Fill in each CHOOSE, look over each CHECK, then run",
        "# `fairmon check -c THIS_FILE SAMPLE`.",
    ]
    if kafka:
        lines += _source(kafka)
    stated = files.model_dump(exclude_defaults=True)
    if stated:
        lines.append(f"files: {json.dumps(stated)}")
    lines.append("models:")
    body = [f"    {line}" for line in _model(guesses, favorable, holidays)]
    if guesses.model:
        lines += _several_models(guesses.model, body)
    else:
        lines += [f"  - name: {_text(name)}", *body]
    return "\n".join(lines) + "\n"


def _several_models(field: Field, body: list[str]) -> Iterator[str]:
    """A model for each value of the field. The others take the first one's settings."""
    for number, model in enumerate(field.values):
        yield "  - <<: *shared" if number else "  - &shared"
        yield f"    name: {_text(model)}"
        yield f"    match: {{{_text(field.name)}: {_text(model)}}}"
        if not number:
            yield from body


def _require_group_and_outcome(guesses: Guesses) -> None:
    has_outcome = guesses.outcomes or guesses.tallies or guesses.score or guesses.measures
    has_group = guesses.attributes or guesses.probabilities
    if has_group and not has_outcome:
        raise InputError(
            "no field looks like an outcome, with a few values: the sample must hold both"
            " favourable and unfavourable decisions. Name one with --outcome, or a number that"
            " people receive with --measure"
        )
    if has_outcome and not has_group:
        raise InputError(
            "no field looks like a group, with a few values: the sample must hold the decisions"
            " of at least two groups. Name one with --group"
        )
    if not has_outcome:
        raise InputError(
            "no field looks like a group and none like an outcome, each with a few values. Name"
            " them with --group, and --outcome or --measure. For a table of ratings, use"
            " `fairmon agreement`"
        )


def _source(kafka: Kafka) -> Iterator[str]:
    yield "source:"
    yield "  kafka:"
    yield f"    bootstrap_servers: {_list(kafka.bootstrap_servers)}"
    yield f"    topics: {_list(kafka.topics)}"
    if kafka.format.schema_registry:
        url = re.sub("//[^,]*@", "//", kafka.format.schema_registry.url)
        if url != kafka.format.schema_registry.url:
            yield "    # CHECK: add the registry's credentials, as ${NAME} from the environment."
        yield f"    format: {{type: {kafka.format.type}, schema_registry: {_text(url)}}}"
    elif kafka.format.type != "json":
        yield f"    format: {kafka.format.type}"


def _model(
    guesses: Guesses, favorable: Sequence[str], holidays: NoticedHolidays | None
) -> Iterator[str]:
    yield "owner: unowned  # the team that Alertmanager routes its alerts to"
    if guesses.shadow:
        field, value = guesses.shadow
        yield f"shadow: {{{_text(field.name)}: {_text(value)}}}  # CHECK: scored, but not acted on"
    yield from _outcome(guesses, favorable)
    if guesses.measures:
        yield "measures:  # CHECK that people receive these numbers, and which way is better."
    for field, better in guesses.measures.items():
        seen = _seen(field) if better else f"CHOOSE lower or higher: {_seen(field)}"
        yield f"  - {{field: {_text(field.name)}, better: {better or 'null'}}}  # {seen}"
    yield from _attributes(guesses)
    if guesses.features:
        yield "# CHECK that these are inputs of the model. They explain an alert, and never page."
        yield f"features: {_list([field.name for field in guesses.features])}"
    yield from _fields(guesses)
    why = "for days and weekends" if guesses.has_zone else "CHECK: the times state no zone"
    yield f"timezone: UTC  # {why}"
    if holidays:
        yield f"holidays: {holidays.setting}  # CHECK. {holidays}"
    yield "false_pages_per_year: 1"
    yield "# strata: []  # fields that may legitimately explain a gap"
    unchosen = guesses.outcomes if guesses.tallies else guesses.outcomes[1:]
    others = [field for field in unchosen if field not in guesses.attributes][:_ALTERNATIVES]
    if others:
        yield "# Other fields that could be the outcome, an attribute or a stratum:"
        yield from (f"#   {_comment(field.name)}: {_seen(field)}" for field in others)


def _attributes(guesses: Guesses) -> Iterator[str]:
    yield "attributes:  # CHECK. Without `reference`, the floor uses the best-off group."
    recorded = {field.name: field for field in guesses.attributes}
    for name in {**recorded, **guesses.probabilities}:
        field, more = recorded.get(name), ""
        if name in guesses.probabilities:
            groups = guesses.probabilities[name].items()
            pairs = (f"{_text(group)}: {_text(column.name)}" for group, column in groups)
            more = f", probabilities: {{{', '.join(pairs)}}}"
        elif field and field.is_age and len(field.values) > 10:
            more = ", bins: [25, 62]"
        elif field and field.numbers is not None and not field.is_categorical:
            yield f"  # CHOOSE `bins` for {_comment(name)}, or each number is a group."
        yield f"  - {{field: {_text(name)}{more}}}  # {_seen(field) if field else 'estimated'}"


def _fields(guesses: Guesses) -> Iterator[str]:
    lines = []
    if guesses.time:
        names = _list([field.name for field in guesses.time])
        lines.append(f"time: {names}  # {_example(guesses.time)}")
    if guesses.time_problem:
        lines.append(f'time_format: ""  # CHOOSE: {_comment(guesses.time_problem, 300)}')
    if guesses.id:
        lines.append(f"id: {_text(guesses.id.name)}  # a record that is sent again counts once")
    others = {"version": guesses.version, "score": guesses.score, "count": guesses.count}
    lines += [f"{key}: {_text(f.name)}  # {_seen(f)}" for key, f in others.items() if f]
    yield "fields:" if lines else "# fields:"
    if not guesses.time:
        yield "  # time: ...  None was found, so decisions are dated by their arrival."
    yield from (f"  {line}" for line in lines)


def _outcome(guesses: Guesses, favorable: Sequence[str]) -> Iterator[str]:
    named = guesses.outcomes and is_named_outcome(guesses.outcomes[0])
    score = None if named or guesses.measures else guesses.score
    if guesses.is_outcome_named:
        (field,) = guesses.outcomes
        score = field if field.numbers is not None and not field.is_categorical else None
    if guesses.tallies:
        good, bad = (_text(field.name) for field in guesses.tallies)
        yield f"outcome: {{favorable_count: {good}, unfavorable_count: {bad}}}  # CHECK"
    elif score:
        name, seen = _text(score.name), _seen(score)
        yield f"# CHOOSE the threshold, and whether at_least or at_most it is good: {seen}"
        yield f"outcome: {{field: {name}, threshold: null, favorable_if: at_least}}"
    elif guesses.outcomes:
        field = guesses.outcomes[0]
        if not (guesses.is_outcome_named or is_plainly_outcome(field)):
            yield f"# CHECK that {_comment(field.name)} is the right field: its name leaves doubt."
        yield from _outcome_values(field, favorable)


def _outcome_values(field: Field, favorable: Sequence[str]) -> Iterator[str]:
    chosen, order = list(favorable) or likely_favorable(field), likely_order(field)
    if order and chosen == order[-1:]:
        yield f"# CHECK that these run from worst to best for the person. Seen: {_seen(field)}"
        yield f"outcome: {{field: {_text(field.name)}, order: {_list(order)}}}"
        return
    task = "CHECK that these are" if chosen else "CHOOSE which values are"
    yield f"# {task} good for the person. Seen: {_seen(field)}"
    if 2 < len(field.values) <= 5:
        yield "# If they are steps, list all as `order`, worst first, and every step is watched."
    yield f"outcome: {{field: {_text(field.name)}, favorable: {_list(chosen)}}}"


def _seen(field: Field) -> str:
    """What the sample holds in this field, for a comment."""
    if field.numbers is not None and len(field.values) > _VALUES_SHOWN:
        return f"numbers from {np.min(field.numbers):g} to {np.max(field.numbers):g}"
    total = sum(field.values.values())
    commonest = islice(field.values.items(), _VALUES_SHOWN)
    shown = [f"{_comment(value)} ({count / total:.0%})" for value, count in commonest]
    if len(field.values) > _VALUES_SHOWN:
        shown.append(f"and {len(field.values) - _VALUES_SHOWN} more")
    return ", ".join(shown)


def _example(fields: Sequence[Field]) -> str:
    return "such as " + " ".join(_comment(field.commonest) for field in fields)


def _comment(text: str, longest: int = _LONGEST_VALUE) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:longest])


def _text(value: str) -> str:
    """The value as YAML, in quotes only if it needs them."""
    plain = re.fullmatch(r"[A-Za-z_0-9]([\w .-]*\w)?", value) and value != "null"
    if plain:
        return value
    quoted = json.dumps(value, ensure_ascii=not value.isprintable())
    return re.sub(r"\$(?=[{<])", r"\\x24", quoted)  # or it would name an environment variable


def _list(values: Sequence[str]) -> str:
    return f"[{', '.join(map(_text, values))}]"
