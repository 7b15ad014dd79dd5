"""Finds proxies: the cross-validated AUC with which each feature, and all together, predict a case's group."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.ensemble import RandomForestClassifier

from equita.pipeline.core.measure.intervals import Flags, Floats
from equita.pipeline.core.remedies.features import Feature, quantile_bins
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, Positions
from equita.pipeline.core.sums import auc
from equita.schemas.text import fold
from equita.schemas.views.remedies import PROXY_AUC
from equita.schemas.vocabulary import ALPHA

_FOLDS = 3
_BINS = (5, 24)  # few bins suit a small log, many a sharp pattern
_FOREST_CASES = 5_000  # per tree
_FOREST_SHARES = 8


def find_proxies(
    features: Sequence[Feature], groups: GroupIndex, person: Positions, min_cases: int
) -> Iterator[dict[str, Any]]:
    """Yields the rows of `proxies` for one attribute. The people must be in random order."""
    first, person = np.unique(person, return_index=True, return_inverse=True)[1:]
    sizes = np.bincount(groups.of_row[first], minlength=len(groups.names))
    assessed = np.flatnonzero(np.minimum(sizes, len(first) - sizes) >= max(min_cases, _FOLDS))
    if not len(assessed):
        return
    member = groups.of_row[:, None] == assessed
    folds = _folds(groups.of_row[first])[person]
    aucs: dict[str | None, Floats] = {
        feature.name: np.max(
            [_mean_auc(_shares(cells, member, folds), member, folds) for cells in _binnings(feature)], 0
        )
        for feature in features
    }
    if others := [feature for feature in features if fold(feature.name) != fold(groups.attribute)]:
        forest = _mean_auc(_forest_predictions(others, member, folds, person), member, folds)
        aucs[None] = np.max([forest, *(aucs[feature.name] for feature in others)], axis=0)
    z = -ndtri(ALPHA / (2 * len(aucs) * len(assessed)))
    class_sizes = [(_effective_people(person[inside]), _effective_people(person[~inside])) for inside in member.T]
    for name, values in aucs.items():
        for group, area, both in zip(assessed, values, class_sizes, strict=True):
            margin = z * _standard_error(area, *both)
            yield {
                "attribute": groups.attribute,
                "group_name": groups.names[group],
                "feature": name,
                "auc": area,
                "ci_low": max(area - margin, 0),
                "ci_high": min(area + margin, 1),
                "is_proxy": bool(area - margin > PROXY_AUC),
            }


def _folds(group: Positions) -> Positions:
    """Assigns each person to a fold, stratified by group. Across folds, a model would just recognise them."""
    return np.argsort(np.argsort(group, kind="stable")) % _FOLDS


def _effective_people(person: Positions) -> float:
    """Returns the independent cases that these are worth if each person's are alike: (Σn)²/Σn²."""
    return len(person) ** 2 / float((np.bincount(person) ** 2).sum())


def _binnings(feature: Feature) -> Iterator[Positions]:
    if feature.numbers is not None:
        yield from (quantile_bins(feature.numbers, bins) for bins in _BINS)
    if feature.codes is not None:
        yield feature.codes


def _shares(cells: Positions, member: Flags, folds: Positions) -> Floats:
    """Returns, for each case, each group's share of its bin or category, estimated on the other folds."""
    shares = np.empty(member.shape)
    for held in range(_FOLDS):
        shares[folds == held] = _cell_shares(cells, member, folds != held)[cells[folds == held]]
    return shares


def _cell_shares(cells: Positions, member: Flags, train: Flags) -> Floats:
    """Returns each group's share of each cell, shrunk to the overall share so that a rare value counts little."""
    size = cells.max() + 1
    counts = np.array([np.bincount(cells[train & column], minlength=size) for column in member.T]).T
    sizes = np.bincount(cells[train], minlength=size)[:, None]
    return np.asarray((counts + 2 * member[train].mean(axis=0)) / (sizes + 2))


def _forest_predictions(features: Sequence[Feature], member: Flags, folds: Positions, person: Positions) -> Floats:
    """Returns a random forest's out-of-fold group probabilities, to find what features reveal only together."""
    label = np.where(member.any(axis=1), member.argmax(axis=1), member.shape[1])
    largest = member[:, np.argsort(-member.sum(axis=0), kind="stable")[:_FOREST_SHARES]]
    predictions = np.empty(member.shape)
    for held in range(_FOLDS):
        train = folds != held
        inner = np.unique(person[train], return_inverse=True)[1] % _FOLDS
        columns = [quantile_bins(feature.numbers, 64) for feature in features if feature.numbers is not None]
        shares = [
            _target_encoding(feature.codes, largest, train, inner) for feature in features if feature.codes is not None
        ]
        inputs = np.column_stack([*columns, *shares]).astype(np.float32)
        forest = RandomForestClassifier(
            24, min_samples_leaf=15, max_samples=min(_FOREST_CASES, int(train.sum())), random_state=held
        ).fit(inputs[train], label[train])
        predictions[~train] = forest.predict_proba(inputs[~train])[:, : member.shape[1]]
    return predictions


def _target_encoding(codes: Positions, member: Flags, train: Flags, folds: Positions) -> Floats:
    """Replaces each category with the groups' shares in it, out of fold so that a case's own group does not leak."""
    shares = _cell_shares(codes, member, train)[codes]
    shares[train] = _shares(codes[train], member[train], folds)
    return shares


def _mean_auc(predictions: Floats, member: Flags, folds: Positions) -> Floats:
    """Returns each group's AUC, averaged over the folds: predictions of different models cannot be pooled."""
    areas = np.empty((_FOLDS, member.shape[1]))
    for held, group in np.ndindex(areas.shape):
        predicted, inside = (values[folds == held, group] for values in (predictions, member))
        areas[held, group] = auc(np.unique(predicted, return_inverse=True)[1], inside, ~inside)
    return np.asarray(areas.mean(axis=0))


def _standard_error(area: float, members: float, others: float) -> float:
    """Returns the AUC's standard error (Hanley and McNeil), with the mean class size of Newcombe (2006)."""
    size = (members + others) / 2 - 1
    spread = area * (1 - area) * (1 + size * ((1 - area) / (2 - area) + area / (1 + area)))
    return float(np.sqrt(spread / members / others))
