"""Word the notices of a run: its incidents, the files that it refused, and its failure. They hold no person's data."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from equita.pipeline.core.monitor.alert_spans import is_on_a_part
from equita.pipeline.core.suppress import shown_register
from equita.pipeline.progress import warn
from equita.pipeline.runner.concluding import Concluded
from equita.pipeline.runner.outbox import Notice, Outbox
from equita.pipeline.runner.summary import RunSummary
from equita.reports.english import cause_of
from equita.reports.english.findings import finding_in_words
from equita.reports.english.follow_up import finding_of, renewal_in_words, result_in_words
from equita.schemas.alerts import VOLUME, Kind, Status
from equita.schemas.errors import EquitaError
from equita.schemas.follow_up import Change, Renewal
from equita.schemas.hiding import UNNAMED
from equita.schemas.settings import Settings
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.monitoring import ALERTS, Alert
from equita.schemas.views.view import Tables

# Signs that mail, Slack, Teams, Discord or Telegram would take for markup, a mention or a link.
_MARKUP = re.compile(r"[<>&*`~@|\\\[\]#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_TO_FULL_WIDTH = 0xFEE0
_SEE_WHY = "The cause may quote the log, so it is not sent. To read it: equita status"


def send_notices(settings: Settings, summary: RunSummary, result: Concluded | None = None) -> None:
    """Send what [notify]'s URLs have not been told yet. Nothing that goes wrong here fails the run."""
    if not settings.notify:
        return
    try:
        outbox = Outbox(settings.workspace / "notices.json")
        if result:
            shown = result.data.whole_log if result.data else shown_register(result.tables, settings.spec)
            _post_incidents(outbox, shown, settings, summary)
        if summary.published or summary.files:
            outbox.post("refusal", _refusals(outbox, settings, summary))
        outbox.post("failure", _failures(outbox, settings, summary))
        outbox.deliver(settings.notify.urls_env)
    except (EquitaError, OSError) as error:
        warn(f"notices may be missed or repeated: {error}")


def plain(text: str) -> str:
    """The text on one line, with each sign of markup in its full-width form, which reads alike and does nothing."""
    line = "".join(sign if sign.isprintable() else " " for sign in text)
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), line)


def _notice(settings: Settings, key: str, title: str, *lines: str | None) -> Notice:
    heading = plain(f"equita, {settings.system.name}: {title}")
    return Notice(key=key, title=heading, body="\n".join([f"{heading}.", *map(plain, filter(None, lines))]))


def _post_incidents(outbox: Outbox, shown: Tables, settings: Settings, summary: RunSummary) -> None:
    """One notice for each open incident, and another when it is renewed, a loop or resolved. None is sent late.

    `shown` has the views as a report shows them, so a notice hides what that does.
    """
    notices = []
    for incident in INCIDENTS.rows(shown, status=Status.OPEN):
        alert = ALERTS.row(shown, id=incident.main_alert)
        if alert and alert.unloaded_file:
            continue
        key = f"{incident.id} {incident.opened_on}" + f" {incident.renewed_in_run}" * bool(incident.renewed_in_run)
        if closed := FOLLOW_UP.row(shown, incident=incident.id, result=Change.RESOLVED):
            title, how = (
                f"incident {incident.id} is resolved",
                f"To close it: equita incidents close {incident.id} --note TEXT",
            )
            notices.append(_notice(settings, f"{key} resolved", title, result_in_words(closed, settings.spec), how))
            if incident.renewed_by not in (Renewal.NEW_FINDING, Renewal.NEW_DRIFT, Renewal.NEW_LOOP):
                continue
        if incident.kind == Kind.FEEDBACK_LOOP:
            notices.append(Notice(key=key, sent=True))  # or it would be told anew when its loop alert is closed
            key += " loop"
        notices.append(_incident(key, incident, alert, shown, settings, _finding(incident, summary)))
    outbox.post("incident", notices, drop_unsent=True)


def _finding(incident: Incident, summary: RunSummary) -> str | None:
    """The period's finding that tells of the incident, if one does."""
    for number, finding in enumerate(summary.findings, 1):
        for gap in (finding, *finding["related"]):
            if gap["incident"] == incident.id:
                return f"Finding {number} of {len(summary.findings)}: {finding_in_words(gap)}."
    return None


def _incident(
    key: str, incident: Incident, alert: Alert | None, shown: Tables, settings: Settings, finding: str | None
) -> Notice:
    kind = "possible feedback loop" if incident.kind == Kind.FEEDBACK_LOOP else incident.kind.replace("_", " ")
    title = f"incident {incident.id}, {kind}" + (f" by {incident.attribute}" if incident.attribute else "")
    title += ", new again" * bool(incident.renewed_by)
    renewal = renewal_in_words(incident)
    if not alert:
        return _notice(settings, key, title, renewal, finding or finding_of(incident), "For more: equita incidents")
    see = f"For more: equita alerts explain {incident.cause_alert or incident.main_alert}"
    if not alert.detail and alert.metric == VOLUME and alert.group_name not in (None, UNNAMED):
        return _notice(
            settings, key, title, f"{alert.group_name} all but vanished in the {alert.grain} of {alert.raised_in}.", see
        )
    if not alert.detail:
        return _notice(
            settings,
            key,
            title,
            "Its figures could give a few people away, so they are not sent.",
            renewal,
            finding,
            see,
        )
    same_pair = ALERTS.rows(
        shown,
        status=Status.OPEN,
        **{name: getattr(alert, name) for name in ("incident", "attribute", "group_name", "reference")},
    )
    parts = (other.detail for other in same_pair if other != alert and is_on_a_part(vars(other)))
    return _notice(
        settings, key, title, renewal, alert.detail, *parts, cause_of(incident, shown, settings.spec), finding, see
    )


def _refusals(outbox: Outbox, settings: Settings, summary: RunSummary) -> Iterator[Notice]:
    """One notice for all the files that are refused anew, and an empty one for each, by which it is remembered."""
    keys = {_key(outbox, file["message"], file["file"]): file["file"] for file in summary.refused_files}
    if new := [key for key in keys if not outbox.holds("refusal", key)]:
        names = [PurePath(keys[key]).name for key in new]
        listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        line = f"The run as of {summary.as_of} refused {listed}, whose rows are not in the figures."
        what = "load" if settings.database else "file"
        title = f"{what}s were refused" if names[1:] else f"a {what} was refused"
        yield _notice(settings, new[0], title, line, _SEE_WHY)
    yield from (Notice(key=key, sent=True) for key in keys)


def _failures(outbox: Outbox, settings: Settings, summary: RunSummary) -> Iterator[Notice]:
    if summary.error is not None:
        left = "published the figures but did not finish" if summary.published else "published nothing"
        line = f"The run as of {summary.as_of} failed with exit code {int(summary.exit_code)}, and {left}."
        yield _notice(settings, _key(outbox, summary.error), "the run failed", line, _SEE_WHY)


def _key(outbox: Outbox, cause: str, file: str = "") -> str:
    """A cause stays the same one when only its dates and counts change from night to night."""
    return outbox.fingerprint(f"{file}\n{re.sub(r'[0-9][0-9,.]*', '0', cause)}", slow=False)
