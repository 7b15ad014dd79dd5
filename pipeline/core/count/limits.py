"""The limits on a log's groups, segments and windows. Past these, a column is almost surely the wrong one."""

MAX_GROUPS = 500  # per attribute
MAX_CROSSED_GROUPS = 2_000  # per intersection
MAX_SEGMENTS = 500
MAX_MODEL_VERSIONS = 10_000
MAX_WINDOWS = 4_000  # of windows.every, that hold a decision
MAX_GROUP_WINDOWS = 250_000  # per attribute: groups times the windows in which they occur
MAX_FIGURES = 10_000_000  # in all: the published cells of the levels, times the metrics of each
MAX_CELLS = 3_000_000  # per attribute: the same, split by score band or by the levels of one dimension
