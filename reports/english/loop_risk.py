"""Word whether the decisions shape the records, for the view `loop_risk`."""

from collections.abc import Iterable
from typing import Any

from equita.schemas.alerts import ShapingBasis
from equita.schemas.views.loops import LOOP_RISK
from equita.schemas.views.view import Tables

_POSSIBLE = "A model trained on these records would learn its own decisions, so a feedback loop is possible."
_UNKNOWN = "Whether the decisions shape the records could not be tested: "
_WARNINGS = {
    ShapingBasis.OUTCOMES_HIDDEN: f"One decision hides the outcome. {_POSSIBLE}",
    ShapingBasis.JUMP: f"The decision itself changes what is recorded. {_POSSIBLE}",
    ShapingBasis.BUNCHING: _UNKNOWN + "cases crowd on one side of the cut-off, as when people work their way over it.",
    ShapingBasis.NO_CUTOFF: _UNKNOWN + "no cut-off in the score decides, or too few known outcomes lie near it.",
}
_PREVENTS = (
    "The decision itself makes the outcome that it predicts rarer, so the records understate the risk behind it."
)
_QUESTION = (
    "Is the model trained on this log, with the outcomes that a decision hides counted as failures? Its scores predict "
    "the records rather than the outcomes that the decision reveals. If it is, set score.trained_on_own_log = true. "
    "If not, they merely run low."
)


def loop_risk_view(risks: Iterable[dict[str, Any]]) -> Tables:
    """`risks` are the facts that the monitor found."""
    return {LOOP_RISK.name: LOOP_RISK.frame(risk | _words(risk) for risk in risks)}


def _words(risk: dict[str, Any]) -> dict[str, str | None]:
    prevents = risk["basis"] == ShapingBasis.JUMP and risk["jump"] < 0
    return {
        "warning": _PREVENTS if prevents else _WARNINGS.get(risk["basis"]),
        "question": _QUESTION if risk["may_be_fitted"] else None,
    }
