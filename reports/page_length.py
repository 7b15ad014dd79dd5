"""Measure page one's text, so that its template can choose between its full and its brief form."""

import re

from markupsafe import Markup

MAX_WORDS = 300
_MAX_CHARACTERS = 2650  # the user's included: about what an A4 page holds beside the chart
_WORD = re.compile(r"[^\W\d_]+(?:’[^\W\d_]+)?")


def own_words(html: str) -> int:
    """The words that are not the user's, which stand between « and »."""
    return len(_WORD.findall(re.sub("«[^»]*»", " ", _text(html))))


def fits_one_page(html: str) -> bool:
    return own_words(html) <= MAX_WORDS and len(_text(html)) <= _MAX_CHARACTERS


def _text(html: str) -> str:
    return Markup(str(html).replace("<", " <")).striptags()
