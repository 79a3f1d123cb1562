"""The rows on scores, reviews and true outcomes, which only some models have."""

from grafana.source.measures import GROUP, WHOLE_MODEL, each_group, in_band, lines, signal_states

_SHIFT = "The mean move from the baseline, in standard deviations."
_SELECTED = " Reviewed cases are a selected sample."
_DUE = " Positive is a favourable decision. Only outcomes that are due count."


def scores():
    return [
        in_band("Shift", _SHIFT, "score_shift", WHOLE_MODEL),
        in_band("Spread", "Of the scores, against the baseline.", "score_spread", WHOLE_MODEL),
        lines("Percentiles", "Of all scores.", "score_percentile", "percent", selector=WHOLE_MODEL),
        each_group("Shift", _SHIFT, "score_shift"),
        lines("Stability index", "PSI against the baseline.", "score_psi", "group", width=12),
        lines(
            "DI at other thresholds",
            "What DI would be if the threshold moved.",
            "disparate_impact_at_threshold",
            "group",
            "threshold",
            selector=GROUP,
            width=12,
        ),
        signal_states("score_drift", "An unnamed line is the whole model."),
    ]


def reviews():
    overrides = [
        each_group(
            f"Overridden to {name}",
            "The share of reviewed decisions." + _SELECTED,
            "override_rate",
            "percentunit",
            where=f', direction="{direction}"',
        )
        for name, direction in (("favourable", "to_favorable"), ("unfavourable", "to_unfavorable"))
    ]
    return [
        lines("Reviews", "Verdicts in the window.", "reviews", "group"),
        lines(
            "Kappa", "Of the model's and reviewers' verdicts." + _SELECTED, "review_kappa", "group"
        ),
        lines(
            "DI before and after review",
            _SELECTED.strip(),
            "review_disparate_impact",
            "group",
            "stage",
        ),
        *overrides,
        lines("ICC", "Of scores and ratings." + _SELECTED, "review_icc", "group", "form", width=12),
        in_band("Offset", "The mean rating minus score.", "review_offset", WHOLE_MODEL, width=12),
        signal_states("review_agreement", "An unnamed line is the whole model."),
    ]


def true_outcomes():
    rates = {
        "True positive rate": "true_positive_rate",
        "False positive rate": "false_positive_rate",
    }
    gap = "The group's minus the reference's." + _DUE
    return [
        lines("True outcomes", "Known in the window.", "true_outcomes", "group"),
        *(
            lines(title, _DUE.strip(), name, "group", unit="percentunit")
            for title, name in rates.items()
        ),
        *(
            each_group(f"{title} gap", gap, f"{name}_gap", "percentunit")
            for title, name in rates.items()
        ),
        signal_states("error_rate_gap", "By group."),
    ]
