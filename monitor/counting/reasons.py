"""What each reason for rejecting a record means, in a user's words."""

DUPLICATE = "duplicate"
ALREADY_LOADED = "already_loaded"
ALREADY_STREAMED = "already_streamed"
REPEATS = (DUPLICATE, ALREADY_LOADED, ALREADY_STREAMED)
"""The reasons that mean that the record has been counted before."""

MEANINGS = {
    "malformed": "It is not a JSON object, or not in the format that the settings state.",
    "empty": "It has no content.",
    "too_large": "It is over 4 MiB, or holds over 100,000 cases.",
    "bad_header": "A Kafka header's name is not UTF-8.",
    "too_deep": "It is nested over 500 deep.",
    "unreadable_batch": "confluent-kafka could not unpack the batch that holds it within 1 GiB.",
    "unknown_schema": "The schema registry does not know its schema.",
    "bad_schema": "Its schema cannot be parsed.",
    "not_an_inference": "It is no request or response of KServe's logger.",
    "rows_differ": "Its request and its response hold different numbers of cases.",
    "binary_payload": "Its captured payload is not text.",
    "no_model": "It passes no model's `match`.",
    "missing_outcome": (
        "The outcome is absent or empty, or is no number where a threshold needs one."
        " It is never taken as unfavourable."
    ),
    "unexpected_outcome": "The outcome is in neither `favorable` nor `unfavorable`.",
    "bad_time": (
        "The time is absent or cannot be read. `fields.time_format` states its form. Without"
        " `fields.time`, Kafka's timestamp is before 1971: the producer may write it in seconds."
    ),
    "future_time": "It is dated over a day ahead.",
    "too_old": "It is older than `retention`.",
    "bad_count": (
        "The count is not a whole number of zero or more. Survey weights are no counts: intervals"
        " would take them for so many decisions."
    ),
    DUPLICATE: "The same record, with the same id, was counted before.",
    ALREADY_LOADED: "An earlier backfill counted it.",
    ALREADY_STREAMED: (
        "A stream counted that minute so long ago that its ids are forgotten. To count the file"
        " instead, take the period out with `fairmon counts delete`."
    ),
    "missing_id": "It is to be joined, and has no id.",
    "missing_groups": "It is a record of groups that names none.",
    "missing_review": "It is a review with neither a verdict nor a rating.",
    "bad_probabilities": "Its probabilities are negative, or add up to more than one.",
    "short_row": "It has fewer cells than the header. `files.short_rows: pad` allows that.",
    "long_row": "It has more cells than the header.",
    "stray_quote": "A quotation mark is never closed.",
    "header_row": "It repeats the header.",
    "totals_row": "It is a row of totals.",
}
