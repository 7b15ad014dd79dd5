"""`equita status`: print the last runs and loads, the quarantine, the warnings, the verdicts and what is open."""

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config
from equita.pipeline.cli.tables import print_table

_SECTIONS = {
    "Last runs": """
        SELECT id, strftime(started_at, '%Y-%m-%d %H:%M UTC') AS started, as_of, version,
            round(load_seconds + count_seconds + measure_seconds + monitor_seconds, 1) AS seconds
        FROM runs ORDER BY id DESC LIMIT 5""",
    "Last loads": """
        SELECT file, status, received, accepted, duplicate, quarantined FROM loads ORDER BY rowid DESC LIMIT 10""",
    "Quarantined rows (to export them: equita quarantine)": """
        SELECT reason, sum(n) AS "rows" FROM quarantine_counts
        WHERE attribute = (SELECT min(attribute) FROM quarantine_counts) GROUP BY reason ORDER BY 2 DESC, 1""",
    "Standing warnings": """
        SELECT kind, concat_ws(': ', file, message) AS message FROM data_warnings""",
    "The chosen criterion over the whole log": """
        SELECT attribute, criterion, verdict, reason, groups_unassessed, missing_could_overturn
        FROM criteria WHERE grain = 'all' AND role = 'chosen'""",
    "Overrides, stages and amounts over the whole log": """
        SELECT attribute, metric, compare, verdict, reason, groups_unassessed
        FROM metric_verdicts WHERE grain = 'all' AND role = 'chosen'""",
    "Open alerts (for details: equita alerts)": """
        SELECT kind, count(*) AS alerts FROM alerts WHERE status = 'open' GROUP BY kind ORDER BY kind""",
    "Incidents that are not closed (for details: equita incidents)": """
        SELECT id, kind, attribute, group_name, status, owner, due_on FROM incidents
        WHERE status <> 'closed' ORDER BY id""",
}


def status(config: Config = DEFAULT_CONFIG) -> None:
    """Show the last runs, loads, warnings, verdicts and incidents."""
    from equita.pipeline.runner.publish import open_published
    from equita.pipeline.runner.summary import read_summary
    from equita.pipeline.settings_file import load_settings

    settings = load_settings(config)
    print(f"{settings.system.name}: {settings.workspace}")
    if last := read_summary(settings):
        for problem in filter(None, [last.error, *(file["message"] for file in last.refused_files)]):
            print(f"\nThe last run, at {last.started_at}, met a problem: {problem}")
        if last.findings:
            print(f"\nFindings of the last run, as of {last.as_of}")
        for number, finding in enumerate(last.findings_in_words, 1):
            print(f"{number}. {finding}")
    if not settings.metrics_path.exists():
        print("\nNothing is published yet. Run: equita run")
        return
    with open_published(settings) as metrics:
        if metrics.execute("SELECT arg_max(figures_sha256, id) FROM runs").fetchall() != [(settings.figures_sha256,)]:
            print("\nThe settings have changed since these figures were published. Run: equita run")
        for title, query in _SECTIONS.items():
            result = metrics.sql(query)
            if rows := result.fetchall():
                print(f"\n{title}")
                print_table(result.columns, rows)
