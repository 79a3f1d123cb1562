"""Settings as commented YAML. What cannot be known is marked CHOOSE, and a guess CHECK."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from monitor.config.kafka import Kafka
from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.onboarding.guesses import Guesses, is_named_outcome, likely_favorable
from monitor.onboarding.profile import Field

_SHOWN, _LONGEST, _ALTERNATIVES = 10, 60, 8


def propose(
    guesses: Guesses, name: str, kafka: Kafka | None, files: FileOptions, favorable: Sequence[str]
) -> str:
    _require_group_and_outcome(guesses)
    lines = [
        "# Proposed by `fairmon init`. Fill in each CHOOSE, look over each CHECK, then run",
        "# `fairmon check -c THIS_FILE SAMPLE`.",
    ]
    if kafka:
        lines += _source(kafka)
    if stated := files.model_dump(exclude_defaults=True):
        lines.append(f"files: {json.dumps(stated)}")
    lines.append("models:")
    body = [f"    {line}" for line in _model(guesses, favorable)]
    if (field := guesses.model) is None:
        lines += [f"  - name: {_text(name)}", *body]
    else:
        first, *others = field.values

        def naming(model: str) -> list[str]:
            match = f"{{{_text(field.name)}: {_text(model)}}}"
            return [f"    name: {_text(model)}", f"    match: {match}"]

        lines += ["  - &shared", *naming(first), *body]
        for other in others:
            lines += ["  - <<: *shared", *naming(other)]
    return "\n".join(lines) + "\n"


def _require_group_and_outcome(guesses: Guesses) -> None:
    has_outcome = guesses.outcomes or guesses.tallies or guesses.score
    if guesses.attributes and not has_outcome:
        raise InputError(
            "no field looks like an outcome, with a few values: the sample must hold both"
            " favourable and unfavourable decisions"
        )
    if has_outcome and not guesses.attributes:
        raise InputError(
            "no field looks like a group, with a few values: the sample must hold the decisions"
            " of at least two groups"
        )
    if not has_outcome:
        raise InputError(
            "no field looks like a group and none like an outcome, each with a few values. For"
            " a table of ratings, use `fairmon agreement`"
        )


def _source(kafka: Kafka) -> Iterator[str]:
    yield "source:"
    yield "  kafka:"
    yield f"    bootstrap_servers: {_list(kafka.bootstrap_servers)}"
    yield f"    topics: {_list(kafka.topics)}"
    if registry := kafka.format.schema_registry:
        yield f"    format: {{type: {kafka.format.type}, schema_registry: {_text(registry.url)}}}"
    elif kafka.format.type != "json":
        yield f"    format: {kafka.format.type}"


def _model(guesses: Guesses, favorable: Sequence[str]) -> Iterator[str]:
    yield "owner: unowned  # the team that Alertmanager routes its alerts to"
    yield from _outcome(guesses, favorable)
    yield "attributes:  # CHECK. The largest group is the reference, unless you add `reference`."
    for own in guesses.attributes:
        bins = ", bins: [25, 62]" if own.is_age and len(own.values) > 10 else ""
        yield f"  - {{field: {_text(own.name)}{bins}}}  # {_seen(own)}"
    yield "fields:"
    if guesses.time:
        yield f"  time: {_list([own.name for own in guesses.time])}  # {_example(guesses.time)}"
    else:
        yield "  # time: ...  None was found, so decisions are dated by their arrival."
    if guesses.time_problem:
        yield f'  time_format: ""  # CHOOSE: {_comment(guesses.time_problem, 300)}'
    for key, field in (
        ("id", guesses.id),
        ("version", guesses.version),
        ("score", guesses.score),
        ("count", guesses.count),
    ):
        if field:
            yield f"  {key}: {_text(field.name)}  # " + (
                "a repeated id counts once" if key == "id" else _seen(field)
            )
    why = "for days and weekends" if guesses.has_zone else "CHECK: the times state no zone"
    yield f"timezone: UTC  # {why}"
    yield "false_pages_per_year: 1"
    yield "# strata: []  # fields that may legitimately explain a gap"
    unchosen = guesses.outcomes if guesses.tallies else guesses.outcomes[1:]
    if others := [own for own in unchosen if own not in guesses.attributes]:
        yield "# Other fields that could be the outcome, an attribute or a stratum:"
        yield from (f"#   {_comment(own.name)}: {_seen(own)}" for own in others[:_ALTERNATIVES])


def _outcome(guesses: Guesses, favorable: Sequence[str]) -> Iterator[str]:
    if guesses.tallies:
        good, bad = (_text(own.name) for own in guesses.tallies)
        yield f"outcome: {{favorable_count: {good}, unfavorable_count: {bad}}}  # CHECK"
    elif guesses.score and not (guesses.outcomes and is_named_outcome(guesses.outcomes[0])):
        name, seen = _text(guesses.score.name), _seen(guesses.score)
        yield f"# CHOOSE the threshold, and whether at_least or at_most it is good: {seen}"
        yield f"outcome: {{field: {name}, threshold: null, favorable_if: at_least}}"
    else:
        field = guesses.outcomes[0]
        chosen = favorable or likely_favorable(field)
        task = "CHECK that these are" if chosen else "CHOOSE which values are"
        yield f"# {task} good for the person. Seen: {_seen(field)}"
        yield f"outcome: {{field: {_text(field.name)}, favorable: {_list(chosen)}}}"


def _seen(field: Field) -> str:
    if field.numbers is not None and len(field.values) > _SHOWN:
        return f"numbers from {np.min(field.numbers):g} to {np.max(field.numbers):g}"
    total = sum(field.values.values())
    commonest = islice(field.values.items(), _SHOWN)
    shown = [f"{_comment(value)} ({count / total:.0%})" for value, count in commonest]
    if len(field.values) > _SHOWN:
        shown.append(f"and {len(field.values) - _SHOWN} more")
    return ", ".join(shown)


def _example(fields: Sequence[Field]) -> str:
    return "such as " + " ".join(_comment(own.commonest) for own in fields)


def _comment(text: str, longest: int = _LONGEST) -> str:
    return "".join(own if own.isprintable() else " " for own in text[:longest])


def _text(value: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_0-9]([\w .-]*\w)?", value) and value != "null"
    return value if plain else json.dumps(value, ensure_ascii=not value.isprintable())


def _list(values: Sequence[str]) -> str:
    return f"[{', '.join(map(_text, values))}]"
