"""Write the report as a tagged PDF/A-3a and PDF/UA-1 file, with its tables attached."""

import base64
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, date, datetime, time
from typing import Any

from equita.schemas.spreadsheet import spreadsheet_csv
from equita.schemas.views.view import Tables

_EMBEDDED_FONT = re.compile(r'(?<=src: url\(")data:font/woff;base64,[A-Za-z0-9+/=]+(?="\))')
_SMALLER = (0.95, 0.9, 0.85, 0.8, 0.75)  # of page one's type; the last is 7.5 points
# The PDF/UA identifier, and the description of it that PDF/A demands.
_PDF_UA = b"""<rdf:Description rdf:about="" xmlns:pdfuaid="http://www.aiim.org/pdfua/ns/id/" pdfuaid:part="1"/>
<rdf:Description rdf:about="" xmlns:pdfaExtension="http://www.aiim.org/pdfa/ns/extension/"
 xmlns:pdfaSchema="http://www.aiim.org/pdfa/ns/schema#" xmlns:pdfaProperty="http://www.aiim.org/pdfa/ns/property#">
<pdfaExtension:schemas><rdf:Bag><rdf:li rdf:parseType="Resource">
<pdfaSchema:schema>PDF/UA identification</pdfaSchema:schema>
<pdfaSchema:namespaceURI>http://www.aiim.org/pdfua/ns/id/</pdfaSchema:namespaceURI>
<pdfaSchema:prefix>pdfuaid</pdfaSchema:prefix>
<pdfaSchema:property><rdf:Seq><rdf:li rdf:parseType="Resource">
<pdfaProperty:name>part</pdfaProperty:name>
<pdfaProperty:valueType>Integer</pdfaProperty:valueType>
<pdfaProperty:category>internal</pdfaProperty:category>
<pdfaProperty:description>The part of ISO 14289</pdfaProperty:description>
</rdf:li></rdf:Seq></pdfaSchema:property>
</rdf:li></rdf:Bag></pdfaExtension:schemas></rdf:Description>"""


def why_no_pdf() -> str | None:
    """None when a PDF can be written."""
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints a banner before it raises
            import weasyprint  # noqa: F401
    except OSError:
        return (
            "The system library Pango is missing. On Debian or Ubuntu: sudo apt-get install libpango-1.0-0 "
            "libpangoft2-1.0-0 libharfbuzz-subset0. On Fedora: sudo dnf install pango. On macOS: brew install pango"
        )
    return None


def write_pdf(html: str, tables: Tables, as_of: date) -> bytes:
    import weasyprint

    dated = datetime.combine(as_of, time(), UTC)
    attachments = [
        weasyprint.Attachment(
            string=spreadsheet_csv(frame),
            name=f"{name}.csv",
            description=name,
            created=dated,
            modified=dated,
            relationship="Data",
        )
        for name, frame in tables.items()
        if frame.height
    ]
    options = {"pdf_variant": "pdf/a-3a", "attachments": attachments}
    with _fonts_undated():
        document = _lay_out(html, options)
        if _page_one_overflows(document):
            opening = html.partition('<div id="scelta"')[0]  # all that is needed to try a size
            fitting = (size for size in _SMALLER if not _page_one_overflows(_lay_out(opening, {}, size)))
            document = _lay_out(html, options, next(fitting, _SMALLER[-1]))
        _amend_metadata(document.metadata)
        return bytes(document.write_pdf(**options))


def _lay_out(html: str, options: dict[str, Any], page_one_size: float = 1) -> Any:
    import weasyprint

    # The fonts are most of the file, and its parsers are slow: they get a short address for each.
    fonts = {f"font:{number}": url for number, url in enumerate(_EMBEDDED_FONT.findall(html))}
    for address, url in fonts.items():
        html = html.replace(url, f"data:,{address}")

    class Fetcher(weasyprint.URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: object = None) -> Any:
            if font := fonts.get(url.removeprefix("data:,")):
                return weasyprint.urls.URLFetcherResponse(url, base64.b64decode(font.partition(",")[2]))
            return super().fetch(url, headers)

    page = weasyprint.HTML(string=html, url_fetcher=Fetcher(allowed_protocols={"data"}))
    return page.render(stylesheets=[weasyprint.CSS(string=f"#sintesi {{ font-size: {page_one_size}rem }}")], **options)


def _page_one_overflows(document: Any) -> bool:
    return sum("sintesi" in page.anchors for page in document.pages) > 1


def _amend_metadata(metadata: Any) -> None:
    """Declare PDF/UA beside PDF/A, and leave the stream uncompressed: `equita verify` reads the hashes in it."""
    generate, include = metadata.generate_rdf_metadata, metadata.include_in_pdf
    metadata.generate_rdf_metadata = lambda *kind: generate(*kind).replace(b"</rdf:RDF>", _PDF_UA + b"</rdf:RDF>")
    metadata.include_in_pdf = lambda *arguments: include(*arguments[:-1], compress=False)


@contextmanager
def _fonts_undated() -> Iterator[None]:
    """fontTools stamps each font with the present time unless this variable names another."""
    before = os.environ.get("SOURCE_DATE_EPOCH")
    os.environ["SOURCE_DATE_EPOCH"] = "0"
    try:
        yield
    finally:
        if before is None:
            del os.environ["SOURCE_DATE_EPOCH"]
        else:
            os.environ["SOURCE_DATE_EPOCH"] = before
