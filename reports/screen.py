"""Turn the printed document into relazione.html: add its navigation, the explorer and the scripts.

They are added after the PDF's HTML is made, so the PDF pays for none of them, and a user's own templates get them too.
"""

import base64
import hashlib
import re
from collections.abc import Callable
from itertools import chain, repeat

from markupsafe import Markup, escape

from equita.reports.explorer import Explorer
from equita.schemas.safe_figures import SafeFigures

_POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy"[^>]*>\n?')
_PARTS = re.compile(
    r"(?s)(?P<start>.*?<head>\s*(?:<meta charset[^>]*>)?)(?P<head>.*</head>\s*<body[^>]*>)"
    r'(?P<board>.*?)(?P<annex>(?:<nav\b|<section id="allegato").*|)(?P<end></body>.*)'
)
_SECTION = re.compile(r'(?s)<section id="([\w-]+)"[^>]*>\s*(?:<h([23])[^>]*>(.*?)</h\2>)?')
_TABLE = re.compile(r"(?s)<table\b(.*?)<thead>(.*?)</thead>(.*?)</table>")
_CELL = re.compile(r"(?s)<t[hd]\b([^>]*)>(.*?)</t[hd]>")
_TAG = re.compile("<[^>]*>")
_MAX_SHORT_TEXT = 60  # a cell with more takes a phone's whole width
_MIN_STACKED_COLUMNS = 3


def write_screen_html(document: str, data: SafeFigures, fill: Callable[..., str]) -> str:
    """`fill` renders a template with the variables that `document` was made with."""
    parts = _PARTS.fullmatch(_TABLE.sub(_with_labelled_cells, _POLICY.sub("", document)))
    if not parts:  # a user's report.html.j2 with no head or body
        return document
    return fill(
        "screen/page.html.j2",
        parts={name: Markup(part) for name, part in parts.groupdict().items()},
        sections={name: _sections(parts[name]) for name in ("board", "annex")},
        explorer=Explorer(data),
        script_hash=_script_hash,
    )


def _script_hash(script: str) -> str:
    """As the content security policy names the only scripts that may run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _sections(html: str) -> dict[str, str]:
    """Each section's title, by its anchor."""
    return {anchor: Markup(title).striptags() for anchor, _, title in _SECTION.findall(html)}


def _with_labelled_cells(table: re.Match[str]) -> str:
    """A wide table with each cell's header in `data-label`, so that a phone can stack its columns without scripts."""
    opening, header, body = table.groups()
    labels = [Markup(text).striptags() if "drawn" not in tag else "" for tag, text in _CELL.findall(header)]
    if len(labels) < _MIN_STACKED_COLUMNS:
        return table[0]

    def labelled(row: str) -> str:
        own = chain(labels, repeat(""))
        return _CELL.sub(lambda cell: _labelled_cell(cell, next(own)), row)

    return (
        f"<table data-stacks{opening}<thead>{header}</thead>{'</tr>'.join(map(labelled, body.split('</tr>')))}</table>"
    )


def _labelled_cell(cell: re.Match[str], label: str) -> str:
    long = " data-long" if len(_TAG.sub("", cell[2])) > _MAX_SHORT_TEXT else ""
    return f'{cell[0][:3]} data-label="{escape(label)}"{long}{cell[0][3:]}'
