"""The one frozen model that the HTML, the PDF and the JSON are all written from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from equita.schemas.dossier import Dossier

# Templates find each section's figures under its name here.
_BUILDERS: dict[str, Callable[[Dossier], object]] = {}


@dataclass(frozen=True)
class Report:
    dossier: Dossier
    sections: Mapping[str, object]


def build_report(dossier: Dossier) -> Report:
    return Report(dossier, MappingProxyType({name: build(dossier) for name, build in _BUILDERS.items()}))
