"""Every constant of the bands that was chosen, and not derived.

docs/signals.md gives the reason for each, and what is lost without it.
"""

LADDER_MINUTES = (1, 2, 4, 8, 15, 30)
LADDER_HOURS = (1, 2, 3, 4, 6, 8, 12, 17, 24, 34, 48, 72, 96, 120, 168, 240, 336, 504, 672)
"""The lengths of the windows."""

FAVORED_HOURS = 16
"""The window that gets most of a series' budget."""
OVERLAP = 1.9
"""How many neighbouring windows cross their limits in one false alert."""
RISES = 0.03
"""The share of di_drift's budget that is spent on rises."""

PRIOR_WINDOWS = 20
"""How many windows' worth of weight the next shorter window's noise has."""
GROWTH = 0.8
"""How much of the excess variance's growth so far is expected to go on in longer windows."""
POOLING = 0.6
"""How much of a series' excess variance is taken from all the series of its statistic."""
CLUSTERED = 0.5
"""The share of excess variance that does not grow with a window's number of decisions."""
WINSOR = 5.0
"""A past score counts as no larger than this."""
ROUGHNESS = 0.045
"""1 / the degrees of freedom of a score that is all excess variance, unless history says fewer."""

MARGIN = 1.5
"""The standard errors by which a change must pass the least one that matters."""
REVIEW = 0.93
"""An alert's evidence has faded once it is under this share of its limit."""
WINDOWS_TO_FADE = 6
"""So many of its windows must have passed by then, or most of a day."""
NEARLY_A_DAY = 22 * 3600
"""A first baseline takes so many seconds, and an alert whose evidence has faded ends by then."""

MISSED = 20
"""A group or a version has stopped when so many of its decisions are missing."""
HOLE = 5
"""An empty hour is for no_data to judge, if so many decisions were due in it."""
HOURS_BEFORE_A_HOLE = 12
"""What was due is lowered to the pace of so many hours with decisions before it."""
LATE = 256
"""A decision that arrives more seconds after its time is late."""
LATENESS = 1 / 6
"""The share of a silence by which traffic may have stopped early, or be late."""
LONGEST_SILENCES = 8
"""How many of history's longest silences the limit for an outage is fitted to."""
VOLUME_WEEKS = 4
"""Volumes are held against so many weeks, since they move more than rates do."""

STEPS_DOWN_AFTER = 7 * 86_400
"""A page that lingers becomes a ticket after so many seconds."""
UNJUDGED_AFTER = 28 * 86_400
"""An alert about a gap ends after so many seconds without a decision."""
SAME_FAULT = 3
"""An alert follows a closed one if at most so many of their windows' decisions lie between."""
