"""How many groups and windows a log may have. Past these, a column is almost surely the wrong one."""

MOST_GROUPS = 500  # per attribute
MOST_CROSSED_GROUPS = 2_000  # per intersection
MOST_SEGMENTS = 500
MOST_MODEL_VERSIONS = 10_000
MOST_WINDOWS = 4_000  # of windows.every, that hold a decision
MOST_GROUP_WINDOWS = 250_000  # per attribute: groups times the windows in which they occur
MOST_CELLS = 3_000_000  # per attribute: the same, split by score band or by segment, decision and outcome
