"""Word and draw a report's findings as HTML, PDF and JSON."""

from dataclasses import dataclass

from equita.reports.glyphs import noting_missing_glyphs, words_with
from equita.reports.html import DOCUMENT, template_filler
from equita.reports.json_file import write_json
from equita.reports.pdf import why_no_pdf, write_pdf
from equita.reports.screen import write_screen_html
from equita.schemas.findings import Findings
from equita.schemas.report_data import ReportData


@dataclass(frozen=True)
class Rendered:
    html: bytes
    json: bytes
    pdf: bytes | None
    no_pdf_reason: str | None
    unprintable: tuple[str, ...] = ()  # the words that the PDF shows as boxes


def render(data: ReportData, findings: Findings) -> Rendered:
    """The three files' contents, always the same bytes for the same input. Writes no file."""
    fill, obstacle = template_filler(data, findings), why_no_pdf()
    document = fill(DOCUMENT)
    html = write_screen_html(document, data, fill)
    with noting_missing_glyphs() as missing:
        pdf = None if obstacle else write_pdf(document, data.tables, data.as_of)
    return Rendered(html.encode(), write_json(data, findings).encode(), pdf, obstacle, words_with(missing, document))
