"""What each reason for rejecting a record means, in a user's words."""

MEANINGS = {
    "malformed": "It is not a JSON object, or not in the format that the settings state.",
    "no_model": "It passes no model's `match`.",
    "missing_outcome": (
        "The outcome is absent or empty, or is no number where a threshold needs one."
        " It is never taken as unfavourable."
    ),
    "unexpected_outcome": "The outcome is in neither `favorable` nor `unfavorable`.",
    "bad_time": "The time is absent or cannot be read. `fields.time_format` states its form.",
    "future_time": "It is dated over a day ahead.",
    "too_old": "It is older than `retention`.",
    "bad_count": "The count is not a whole number of zero or more.",
    "duplicate": "Its id was counted before.",
    "short_row": "It has fewer cells than the header. `files.short_rows: pad` allows that.",
    "long_row": "It has more cells than the header.",
    "stray_quote": "A quotation mark is never closed.",
    "header_row": "It repeats the header.",
    "totals_row": "It is a row of totals.",
}
