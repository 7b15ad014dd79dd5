"""Write relazione.json: the report's figures, unformatted. docs/reference/report.md describes the format."""

import json
from dataclasses import asdict
from datetime import date

from equita.schemas.findings import Findings
from equita.schemas.periods import Period
from equita.schemas.report_data import ReportData
from equita.schemas.safe_figures import PeriodFigures

FORMAT = 1


def write_json(data: ReportData, findings: Findings) -> str:
    settings, record = data.settings, data.record
    content = {
        "format": FORMAT,
        "version": data.version,
        "system": settings.system.name,
        "simulated": settings.system.simulated,
        "final": record.final,
        "as_of": data.as_of,
        "periods": {
            "decisions": _period(data.decisions),
            "outcomes": _period(data.outcomes),
            "previous_decisions": _period(data.previous_decisions),
            "previous_outcomes": _period(data.previous_outcomes),
        },
        "settings_sha256": settings.sha256,
        "counts_sha256": data.counts_sha256,
        "policy": settings.policy.model_dump(mode="json"),
        "verdicts": [asdict(finding.judged) for finding in findings.summary.verdicts],
        "amounts": {name: amount.model_dump(mode="json") for name, amount in settings.amounts.items()},
        "stages": list(settings.stages),
        "findings": [finding.as_json() for finding in findings.conclusion.findings],
        "standing": findings.conclusion.standing,
        "cautions": [caution.kind for caution in findings.conclusion.cautions],
        "reservations": findings.conclusion.reservations,
        "pools": [asdict(pool) for pool in data.all_pools],
        "last_final": record.last_final,
        "policy_changes": [vars(change) for change in record.policy_changes],
        "notes": data.notes,
        "tables": {name: frame.to_dicts() for name, frame in data.tables.items()},
    }
    return json.dumps(content, ensure_ascii=False, allow_nan=False, default=_as_text) + "\n"


def _period(figures: PeriodFigures | None) -> dict[str, object] | None:
    if figures is None:
        return None
    return {"name": figures.period.name, "grain": figures.period.grain, "window_start": figures.period.start}


def _as_text(value: date | Period) -> str:
    return value.name if isinstance(value, Period) else value.isoformat()
