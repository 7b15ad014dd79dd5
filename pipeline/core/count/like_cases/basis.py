"""Turn the factors of some cases into the terms of a regression that can follow curves, hard limits and blanks."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Terms = NDArray[np.float32]  # [case], or [term, case]

# The fewest and the most of one factor. Its other levels share two terms.
_KNOTS, _LEVELS = (3, 10), (10, 200)
_MIN_LEVEL_CASES = 10
_COMMON_NUMBER = 0.05  # a number in this share of the cases, such as 0 or a code for blank, is also a level
_MAX_LEVEL_SLOPES, _MAX_PRODUCTS, _SURFACE_FACTORS = 4, 28, 3
_PEOPLE_PER_LEVEL, _PEOPLE_PER_PRODUCT, _PEOPLE_PER_SURFACE = 8, 10, 300  # of the smaller group
_FOLDS = 5
_PRIOR_CASES = 2


class Factor(NamedTuple):
    numbers: Floats  # NaN for a word or a blank
    words: Codes  # 0 for a number; a blank is a word like any other

    def at(self, cases: NDArray[np.intp]) -> "Factor":
        return Factor(self.numbers[cases], self.words[cases])


class _Own(NamedTuple):
    terms: list[Terms]
    slopes: list[Terms]  # those that may be multiplied by another factor's
    ranks: Terms | None


class Cases(NamedTuple):
    """Those of two groups."""

    in_group: Floats  # 1 or 0
    value: Floats
    person: Codes  # numbered from 0

    @property
    def cases_each(self) -> Floats:
        """The cases of each case's person."""
        return np.bincount(self.person)[self.person].astype(float)


def terms_of(factors: list[Factor], cases: Cases) -> tuple[Terms, Codes]:
    """Return the terms, and each one's factor: -1 for a product of two. More people get more terms.

    The first term is the constant, the last is the group, and the others are standardised.
    """
    fewest = np.bincount(cases.in_group.astype(np.intp), 1 / cases.cases_each).min()
    own = [_own_terms(factor, fewest, cases) for factor in factors]
    terms = [term for each in own for term in each.terms]
    owners = [at for at, each in enumerate(own) for _ in each.terms]
    terms += _products(own, fewest, np.stack([_standard(cases.in_group), _standard(cases.value)]).astype(np.float32))
    table = np.array([np.ones(len(cases.value)), *terms, cases.in_group], np.float32)
    table[1:-1] -= table[1:-1].mean(1, keepdims=True)
    spread = np.sqrt(np.einsum("ij,ij->i", table[1:-1], table[1:-1]) / len(cases.value))
    table[1:-1] /= np.where(spread > 1e-6, spread, np.inf)[:, None]
    return table, np.array(owners + [-1] * (len(terms) - len(owners)), np.intp)


def _own_terms(factor: Factor, fewest: float, cases: Cases) -> _Own:
    """A number gives a spline in its rank, which no outlier bends. A common value gives a term of its own."""
    is_number = factor.words == 0
    distinct, place, times = np.unique(factor.numbers[is_number], return_inverse=True, return_counts=True)
    level = factor.words + len(distinct) - 1
    level[is_number] = place
    sizes = np.bincount(level)
    middle = (times.cumsum() - times / 2) / max(times.sum(), 1)
    is_word = (np.arange(len(sizes)) >= len(distinct)) | _are_codes(distinct, middle, place, cases, is_number)
    common = np.flatnonzero(sizes >= np.maximum(_MIN_LEVEL_CASES, ~is_word * _COMMON_NUMBER * len(level)))
    most = int(np.clip(fewest / _PEOPLE_PER_LEVEL, *_LEVELS))
    common = common[np.argsort(-sizes[common], kind="stable")[:most]]
    terms = [(level == each).astype(np.float32) for each in common]
    slopes = [term for term, each in zip(terms, common, strict=True) if is_word[each]]
    slopes, ranks = slopes[: 1 if np.count_nonzero(sizes) == 2 else _MAX_LEVEL_SLOPES], None

    def of_cases(of_numbers: Floats, otherwise: float = 0) -> Terms:
        return np.append(of_numbers, np.full(len(sizes) - len(distinct), otherwise)).astype(np.float32)[level]

    if len(distinct) > 1:
        slopes.append(of_cases(ndtri(middle)))
        terms.append(slopes[-1])
    if len(distinct) > 2:
        knots, ranks = int(np.clip(round(fewest ** (1 / 3) / 1.5), *_KNOTS)), of_cases(middle, 0.5)
        centre, low, high = np.interp([0.5, 0.01, 0.99], middle, distinct)
        written = ((distinct - centre) / (high - low or 1)).clip(-2, 2)
        terms += [of_cases(written), slopes[-1] ** 2, *(np.maximum(ranks - knot / knots, 0) for knot in range(knots))]
    if np.count_nonzero(np.delete(sizes * is_word, common)) > 1:
        means = (_level_means(level, cases.person, each) for each in (cases.in_group, cases.value))
        terms += (_standard(each).astype(np.float32) for each in (logit(next(means)), next(means)))
    return _Own(terms, slopes, ranks if len(distinct) > _KNOTS[1] else None)


def _are_codes(distinct: Floats, ranks: Floats, place: Codes, cases: Cases, is_number: NDArray[np.bool_]) -> bool:
    """Whether whole numbers are labels, as postcodes are: a group's share then jumps from each to its neighbours."""
    people = (1 / cases.cases_each)[is_number]
    if not _KNOTS[1] < len(distinct) < people.sum() / _MIN_LEVEL_CASES or (distinct != distinct.round()).any():
        return False
    near, in_group = (ranks * _KNOTS[1]).astype(np.intp)[place], cases.in_group[is_number]
    share = np.bincount(near, in_group)[near] / np.bincount(near)[near]
    apart, by_chance = (np.bincount(place, people * each) for each in (in_group - share, share * (1 - share)))
    return bool((apart**2 / (by_chance + 1e-9)).sum() > len(distinct) + 4 * np.sqrt(2 * len(distinct)))


def _level_means(level: Codes, person: Codes, values: Floats) -> Floats:
    """Each case's mean of its level, from other people than its own, and drawn towards that of all."""
    fold, size = person % _FOLDS, (level.max() + 1) * _FOLDS
    totals, cases = (np.bincount(level * _FOLDS + fold, each, size).reshape(-1, _FOLDS) for each in (values, None))
    others, other_cases = (each.sum(1)[level] - each[level, fold] for each in (totals, cases))
    return np.asarray((others + _PRIOR_CASES * values.mean()) / (other_cases + _PRIOR_CASES))


def _products(own: list[_Own], fewest: float, targets: Terms) -> list[Terms]:
    """Products of two factors' slopes, and surfaces over two numbers, for those most tied to the group or the value."""

    def relevance(term: Terms) -> float:
        return float(np.abs(targets @ term).sum() / (term.std() or 1))

    slopes = [(at, slope, relevance(slope)) for at, each in enumerate(own) for slope in each.slopes]
    pairs = [(first, second) for first, second in combinations(slopes, 2) if first[0] != second[0]]
    pairs.sort(key=lambda pair: -pair[0][2] * pair[1][2])
    most = min(int(fewest / _PEOPLE_PER_PRODUCT), _MAX_PRODUCTS)
    products = [first[1] * second[1] for first, second in pairs[:most]]
    ranks = sorted((each.ranks for each in own if each.ranks is not None), key=relevance, reverse=True)
    hinges = [[np.maximum(each - knot, 0) for knot in (0, 1 / 4, 1 / 2, 3 / 4)] for each in ranks[:_SURFACE_FACTORS]]
    for first, second in list(combinations(hinges, 2))[: int(fewest / _PEOPLE_PER_SURFACE)]:
        products += (one * other for one in first for other in second)
    return products


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() or 1))
