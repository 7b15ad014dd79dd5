"""Write the overview of several systems as HTML and PDF."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from markupsafe import Markup

from equita.reports.html import write_html, write_plain_html
from equita.reports.pdf import why_no_pdf, write_pdf
from equita.schemas.findings.ranked import MAX_MAIN_FINDINGS
from equita.schemas.overview import SystemOverview

_FINDINGS_ON_TWO_PAGES = 18


def render_overview(systems: Sequence[SystemOverview], today: date) -> tuple[bytes, bytes | None, str | None]:
    """Return the HTML, and the PDF or why there is none. The more systems there are, the fewer findings each gets."""
    most = min(max(_FINDINGS_ON_TWO_PAGES // len(systems), 1), MAX_MAIN_FINDINGS)
    shared: dict[str, Any] = {"most": most, "today": today}
    blocks = [
        each.report and Markup(write_html(*each.report, "overview/system.html.j2", incidents=each.incidents, **shared))
        for each in systems
    ]
    html = write_plain_html("overview/document.html.j2", systems=systems, blocks=blocks, **shared)
    obstacle = why_no_pdf()
    return html.encode(), None if obstacle else write_pdf(html, {}, today), obstacle
