"""Word the conclusion, and a finding from its entry in run.json."""

from collections.abc import Mapping
from typing import Any

from equita.schemas.findings.conclusion import Conclusion
from equita.schemas.metrics import CHANGE

_KINDS = {"loop": "possible feedback loop", "pocket": "gap hidden by the average", "withdrawal": "undecided cases"}
_MEASURES = {CHANGE.name: "the net share turned into a yes"}  # the others go by their names


def conclusion_in_words(conclusion: Conclusion) -> str:
    """The standing, and what keeps it from being a firm one."""
    cautions = [caution.kind for caution in conclusion.cautions if caution.overturns and conclusion.reserved]
    reason = None if conclusion.findings else conclusion.lead.reason
    return "; ".join(filter(None, [conclusion.standing, reason, *cautions])).replace("_", " ")


def finding_in_words(finding: Mapping[str, Any]) -> str:
    kind = finding["criterion"] if finding["kind"] == "criterion" else _KINDS.get(finding["kind"], finding["kind"])
    period = "the whole log" if finding["period"] == "all" else finding["period"]
    where = f", where {finding['dimension']} is {finding['level']}" if finding["level"] else ""
    where += {"within_segments": ", within segments", "like_cases": ", between like cases"}.get(finding["compare"], "")
    ratio = finding.get("deciding_ratio")
    notes = [
        None if ratio is None else f"decided by the ratio of the rates, {ratio:.3f}, which is under its minimum",
        _of_like_cases(finding),
        finding["movement"],
        "only because of the undeclared" if finding["undeclared_only"] else None,
        f"incident {finding['incident']}" if finding["incident"] else None,
        f"accepted until {finding['accepted_until']}" if finding.get("accepted_until") else None,
    ]
    return "; ".join(
        filter(None, [f"{kind} by {finding['attribute']}, in {period}{where}: {_figures(finding)}", *notes])
    )


def _of_like_cases(finding: Mapping[str, Any]) -> str | None:
    if not (like := finding.get("like_cases")):
        return None
    if like["gap"] is None:
        return f"no figure between like cases ({like['reason'].replace('_', ' ')})"
    unit = finding["unit"]
    raw, gap = (
        f"{100 * like[key]:+.1f} points" if unit is None else f"{like[key]:+,.2f} {unit}".strip()
        for key in ("raw_gap", "gap")
    )
    stand_ins = f", with {', '.join(like['stand_ins'])} standing in for the group" if like["stand_ins"] else ""
    return f"the gap is {raw} raw and {gap} between like cases{stand_ins}"


def _figures(finding: Mapping[str, Any]) -> str:
    if finding["value"] is None:
        return "beyond the tolerance, on figures too small to show"
    unit, measure = finding["unit"], finding["metric"] or ("outcome rate" if finding["criterion"] else finding["topic"])
    measure = _MEASURES.get(measure, measure)
    own, other = (
        f"{finding[k]:.1%}" if unit is None else f"{finding[k]:,.2f} {unit}" for k in ("value", "reference_value")
    )
    cases = f", about {finding['cases']:,.0f} cases" if (finding["cases"] or 0) > 1 else ""
    return f"{measure} is {own} for {finding['group_name']} against {other} for {finding['reference']}{cases}"
