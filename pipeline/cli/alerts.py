"""`equita alerts` lists the alerts and what the monitor could not test; `close` closes some, `explain` says why."""

from typing import Annotated, Any

import typer

from equita.pipeline.cli.entries import ClosedBy, Note, OwnConfig, entry
from equita.pipeline.cli.options import DEFAULT_CONFIG, Config

app = typer.Typer()

_BY_ITSELF = "by itself, as it only shows its incident's gap narrowing."


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    config: Config = DEFAULT_CONFIG,
    everything: Annotated[bool, typer.Option("--all", help="List the closed alerts too.")] = False,
) -> None:
    """List the open alerts, and what the monitor could not test."""
    context.obj = config
    if context.invoked_subcommand:
        return
    from equita.pipeline.runner.publish import read_published
    from equita.pipeline.settings_file import load_settings

    tables = read_published(load_settings(config), "alerts", "monitor_checks", "loop_risk", "logging_advice")
    listed = tables["alerts"] if everything else tables["alerts"].filter(status="open")
    print("\n\n".join(map(_entry, listed.to_dicts())) or ("No alerts." if everything else "No open alerts."))
    if untested := [_untested(check) for check in tables["monitor_checks"].to_dicts() if check["groups_untested"]]:
        print("\nNot tested, so the lack of an alert means nothing:", *untested, sep="\n  ")
    for column, heading in (("warning", "Whether a loop is possible:"), ("question", "To ask the model's owner:")):
        if lines := tables["loop_risk"][column].drop_nulls().to_list():
            print(f"\n{entry(heading, lines)}")
    for required, purpose in ((True, "To test for a feedback loop"), (False, "For a stronger test")):
        if advice := dict(tables["logging_advice"].filter(required=required).select("setting", "benefit").rows()):
            heading = f"{purpose}, start logging what these settings name: {', '.join(advice)}"
            print(f"\n{entry(heading, (f'{setting}: {benefit}' for setting, benefit in advice.items()))}")


@app.command()
def close(
    context: typer.Context,
    ids: Annotated[list[int], typer.Argument(metavar="ID...", help="The alerts' numbers.")],
    note: Note,
    closed_by: ClosedBy = None,
    config: OwnConfig = None,
) -> None:
    """Close alerts. Each one's series starts again from the windows that close from now on."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    register.close(load_settings(config or context.obj), ids, note, closed_by)
    print(f"Closed: {', '.join(map(str, ids))}")


@app.command()
def explain(
    context: typer.Context,
    alert_id: Annotated[int, typer.Argument(metavar="ID", help="The alert's number.")],
    config: OwnConfig = None,
) -> None:
    """Say where and when the gap moved."""
    from equita.pipeline.runner.explain import explain_alert
    from equita.pipeline.settings_file import load_settings

    explanation = explain_alert(load_settings(config or context.obj), alert_id)
    print(_entry(explanation.alert, *explanation.sentences))
    for heading, levels in explanation.dimensions.items():
        print(f"\n{entry(heading, levels)}")


def _entry(alert: dict[str, Any], *more: str) -> str:
    about = ", ".join(filter(None, (alert[name] for name in ("attribute", "group_name", "metric"))))
    when = f"raised in {alert['raised_in']}, last seen in {alert['last_seen_in']}" if alert["raised_in"] else ""
    unloaded = f"It rested on {alert['unloaded_file']}, since unloaded: the remaining rows do not raise it."
    lines = [
        alert["detail"],
        *([unloaded] if alert["unloaded_file"] else []),
        *more,
        *([f"Closed on {alert['closed_on']}: {alert['note'] or _BY_ITSELF}"] if alert["closed_on"] else []),
    ]
    heading = [str(alert["id"]), alert["kind"], about, when, f"(incident {alert['incident']})"]
    return entry("  ".join(filter(None, heading)), lines)


def _untested(check: dict[str, Any]) -> str:
    groups = check["groups_tested"] + check["groups_untested"]
    why = check["obstacle"] or f"too few recent cases in {check['groups_untested']} of {groups} groups"
    return f"{check['check_name']} by {check['attribute']}: {why.replace('_', ' ')}"
