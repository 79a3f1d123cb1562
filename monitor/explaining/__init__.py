"""Why an alert fired: the causes that the counts can show, the likeliest first.

`explain` leads. It finds the periods before and since the change, reads their counts through
`AlertCounts`, and has one function weigh each possible cause.
"""
