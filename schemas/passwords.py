"""Take passwords out of a text before it is printed or stored."""

import re
from collections.abc import Iterable

HIDDEN = "***"
SECRET_KEY = r"\w*(?:passw(?:or)?d|pwd|secret|token|passphrase|api_?key|private_?key|credentials?)\w*"
# A password may hold any sign, so in a URL all goes from its colon to the last @.
_IN_URL = re.compile(r"(:/+[^:/\s]*:)[^\n]*@")
_ASSIGNED = re.compile(r"""(?i)((?:password|pwd)\s*=\s*|(?:secret|token)=)(?:'[^']*'|"[^"]*"|\{[^}]*\}|[^\s'"]+)""")


def without_passwords(text: str, secrets: Iterable[str] = ()) -> str:
    """Return the text with *** for each of `secrets`, and for what a URL or a `password=` gives as one."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _ASSIGNED.sub(rf"\1{HIDDEN}", _IN_URL.sub(rf"\1{HIDDEN}@", text))
