"""Prepare the user's query to stand inside another."""

import re

_COMMENT = r"--[^\n]*+|(?>/\*.*?\*/)"
_FINAL_SEMICOLON = re.compile(rf"""('[^']*'|"[^"]*"|{_COMMENT})|;(?=(?:[\s;]|{_COMMENT})*+\Z)""", re.DOTALL)


def bare_query(query: str) -> str:
    """Return the query with no final semicolon, and with a line break that ends a final comment."""
    return _FINAL_SEMICOLON.sub(lambda found: found[1] or "", query) + "\n"
