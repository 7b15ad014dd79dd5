"""The history of the job."""

from equita.schemas.views.view import Column, View

RUNS = View(
    "runs",
    "Each run that published; the figures are those of the last",
    {
        "id": Column("BIGINT", "Rises with each run"),
        "started_at": Column("TIMESTAMP", "When it started, in UTC"),
        "as_of": Column("DATE", "The last day that counted"),
        "version": Column("VARCHAR", "The version of equita"),
        "settings_sha256": Column("VARCHAR", "Hash of the settings"),
        "figures_sha256": Column("VARCHAR", "Hash of the settings that can change a figure: all but wording"),
        "load_seconds": Column("DOUBLE", "Time to read, validate and store"),
        "count_seconds": Column("DOUBLE", "Time to count"),
        "measure_seconds": Column("DOUBLE", "Time to measure"),
        "monitor_seconds": Column("DOUBLE", "Time to monitor"),
    },
)

VIEWS = (RUNS,)
