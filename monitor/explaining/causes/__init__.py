"""Each function here weighs a possible cause of an alert, and says what the counts show of it.

Weights only order the causes. A cause that names what to undo, such as a version or a feature,
outweighs one that describes the effect, such as a change within strata.
"""
