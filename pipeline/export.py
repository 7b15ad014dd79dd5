"""Export rows about people to a file for a spreadsheet."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from equita.pipeline.files import writing_privately
from equita.schemas.spreadsheet import spreadsheet_csv


def export(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the frames as one file that only its owner can read, and return the number of rows."""
    rows = 0
    with writing_privately(path) as file:
        for position, frame in enumerate(frames):
            file.write(spreadsheet_csv(frame, header=position == 0))
            rows += frame.height
    return rows
