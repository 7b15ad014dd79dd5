"""Withhold the small cells of segments, levels and score bands, and enough others to defeat subtraction."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.suppress.pools import Sizes, cells_to_withhold, groups_to_pool
from equita.schemas.spec import Spec


def safe_cells(cells: pl.DataFrame, stratum: str, spec: Spec) -> pl.DataFrame:
    """The rows that may be shown. Their columns are attribute, group, stratum, then each size to protect."""
    cells = cells.with_columns(pl.col("group_name").rank("dense").over("attribute").alias("row") - 1)
    cells = cells.with_columns(pl.col(stratum).rank("dense").alias("column") - 1)
    kept, withheld_strata = [cells.clear()], dict[tuple[str, ...], NDArray[np.bool_]]()
    for attribute, parts in sorted(spec.groupings.items(), key=lambda grouping: len(grouping[1])):
        if (own := cells.filter(attribute=attribute)).is_empty():
            continue
        row, column = own["row"].to_numpy(), own["column"].to_numpy()
        sizes = np.zeros((cells.width - 5, row.max() + 1, cells[stratum].n_unique()))
        sizes[:, row, column] = own[:, 3:-2].to_numpy().T
        if len(parts) == 1:
            withheld = _withheld_cells(sizes, spec.hide_below)
        else:
            # An intersection loses whole strata, among them those whose cells would add up to a withheld one.
            implied = np.any([strata for coarse, strata in withheld_strata.items() if set(coarse) < set(parts)], 0)
            withheld = np.tile(groups_to_pool(np.concatenate(sizes), spec.hide_below, implied), (row.max() + 1, 1))
        withheld_strata[parts] = withheld.sum(0) > 0
        kept.append(own.filter(~withheld[row, column]))
    return pl.concat(kept)


def _withheld_cells(sizes: Sizes, hide_below: int) -> NDArray[np.bool_]:
    """[group, stratum] from [size, group, stratum], for a reader who knows each group's and each stratum's total.

    No choice of cells protects a total that is itself small, so its line is merged with the next smallest, under
    number -1, and withheld whole. Such strata are the same for every attribute.
    """
    rows, columns = (
        np.where(groups_to_pool(totals, hide_below), -1, np.arange(totals.shape[1]))
        for totals in (sizes.sum(2), sizes.sum(1))
    )
    present = sizes.any(0)
    row, column = np.nonzero(present)
    cells, cell_of = np.unique(np.stack([rows[row], columns[column]], 1), axis=0, return_inverse=True)
    merged = np.array([np.bincount(cell_of, size[present]) for size in sizes], np.float64)
    chosen = cells_to_withhold(list(map(tuple, cells)), merged, hide_below, cells.min(1) < 0)
    withheld = np.zeros_like(present)
    withheld[present] = True if chosen is None else chosen[cell_of]
    return withheld
