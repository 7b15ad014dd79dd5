"""What the monitor found, and what it could not look for. The codes are those of `schemas.alerts`."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_NAME, Column, View

_ALERT_ID = {"alert_id": Column("BIGINT", "The alert's id")}

ALERTS = View(
    "alerts",
    "The alert register. Figures are those of the look that raised the alert",
    {
        "id": Column("BIGINT", "The number that `equita alerts close` takes"),
        "kind": Column("VARCHAR", "level, drift, feedback_loop, data_quality or no_data"),
        "attribute": Column("VARCHAR", "The attribute; NULL for an alert on the whole log"),
        "group_name": Column("VARCHAR", "The group; NULL for an alert on the whole log"),
        "reference": Column("VARCHAR", "The group that it is compared with; for level, the other of the deciding pair"),
        "metric": Column("VARCHAR", "The metric; volume for the number of cases; NULL for no_data and calibration"),
        "criterion": Column("VARCHAR", "For level: the criterion that was chosen"),
        "shape": Column("VARCHAR", "For drift and feedback_loop: step, gradual, or NULL while not known"),
        "direction": Column("VARCHAR", "up or down: how the gap, or the log's figure, moved; if none did, its sign"),
        "grain": Column("VARCHAR", "The length of the windows named here; all without log.time"),
        "started_in": Column("DATE", "The window where the change is estimated to begin; else the first one pooled"),
        "raised_in": Column("DATE", "Start of the newest decision window in the evidence that first sufficed"),
        "last_seen_in": Column("DATE", "Start of the newest decision window at which the evidence still sufficed"),
        "value_before": Column("DOUBLE", "The group's rate before the change; for data_quality, the log's figure"),
        "value_after": Column("DOUBLE", "The same in the newest windows of the evidence"),
        "gap_before": Column("DOUBLE", "The group's rate minus the reference's, before the change"),
        "gap_after": Column("DOUBLE", "The same in the newest windows of the evidence; for level, the pooled gap"),
        "tolerance": Column("DOUBLE", "For level: the tolerance that was exceeded"),
        "status": Column("VARCHAR", "open or closed"),
        "closed_on": Column("DATE", "The day on which a person closed it"),
        "note": Column("VARCHAR", "What that person wrote"),
        "detail": Column("VARCHAR", "The evidence, in words"),
    },
)

LOOP_EVIDENCE = View(
    "loop_evidence",
    "Each piece of evidence of a feedback_loop alert",
    _ALERT_ID
    | ATTRIBUTE
    | GROUP_NAME
    | {
        "reference": Column("VARCHAR", "The group that it is compared with"),
        "evidence": Column(
            "VARCHAR",
            "gradual_drift, model_versions, moves_at_retraining, records_follow, apart_from_reports, or outruns_ "
            "followed by selected, unselected, lottery or reports",
        ),
        "value": Column(
            "DOUBLE", "A share for gradual_drift and moves_at_retraining, a count of versions, else t or z"
        ),
        "threshold": Column("DOUBLE", "The least value that counts"),
        "holds": Column("BOOLEAN", "Whether it counts; of the outruns_ pieces, one is enough"),
    },
)

LOOP_RIVALS = View(
    "loop_rivals",
    "Other causes that would leave the same traces as a feedback_loop alert's",
    _ALERT_ID
    | {
        "rival": Column(
            "VARCHAR",
            "decaying_input, model_changes, applicants_changed, recording_changed, miscalibration or unequal_reporting",
        )
    },
)

MONITOR_CHECKS = View(
    "monitor_checks",
    "What the monitor could look for in the log's latest windows. Where it could not, silence means nothing",
    ATTRIBUTE
    | {
        "check_name": Column("VARCHAR", "level, selection_drift, outcome_drift or feedback_loop"),
        "tested": Column("BOOLEAN", "Whether the check ran for at least one pair of groups"),
        "obstacle": Column("VARCHAR", "Why it did not, such as no_model_version or too_few_windows"),
        "groups_tested": Column("BIGINT", "Groups that it covered, the reference included"),
        "groups_untested": Column("BIGINT", "Groups that it did not: too few cases, or a baseline lately restarted"),
    },
)

LOGGING_ADVICE = View(
    "logging_advice",
    "What to start logging so that a feedback loop can be tested, or tested better",
    {
        "setting": Column("VARCHAR", "The setting that would name it, such as log.model_version"),
        "required": Column("BOOLEAN", "True when no loop can be tested without it"),
    },
)

VIEWS = (ALERTS, LOOP_EVIDENCE, LOOP_RIVALS, MONITOR_CHECKS, LOGGING_ADVICE)
