"""Why an alert fired: the causes that the counts can show, the likeliest first.

`explanation.explain` leads. It finds the `periods` before and since the change, reads their counts
through `AlertCounts`, and has each function in `causes/` weigh one possible cause.
"""
