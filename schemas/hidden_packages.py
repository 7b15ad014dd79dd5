"""Keep libraries from importing optional packages that they merely find installed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hiding_packages(*names: str) -> Iterator[None]:
    """Make these packages look uninstalled meanwhile, unless they are imported already."""

    class Finder:
        @staticmethod
        def find_spec(name: str, path: object, target: object = None) -> None:
            if name in names:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
