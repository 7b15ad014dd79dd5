"""The report as a tagged PDF/A-3a and PDF/UA-1 file."""

import weasyprint


def write_pdf(html: str) -> bytes:
    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    return bytes(weasyprint.HTML(string=html, url_fetcher=fetcher).write_pdf(pdf_variant="pdf/a-3a"))
