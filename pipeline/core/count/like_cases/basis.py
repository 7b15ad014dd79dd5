"""Turn the factors of some cases into the terms of a regression that can follow curves, hard limits and blanks."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Terms = NDArray[np.float32]  # [term, case]

_MAX_KNOTS = 10
_MAX_LEVELS = 30  # of one factor that get a term each; the others share two
_MIN_LEVEL_CASES = 10
_COMMON_NUMBER = 0.05  # a number in this share of the cases, such as 0 or a code, is also a level
_MAX_PRODUCTS = 36
_CASES_PER_PRODUCT = 10  # of the smaller group
_MAX_SURFACES = 3
_CASES_PER_SURFACE = 300
_FOLDS = 5
_PRIOR_CASES = 2


class Factor(NamedTuple):
    numbers: Floats  # NaN for a word or a blank
    words: Codes  # 0 for a number; a blank is a word like any other

    def at(self, cases: NDArray[np.intp]) -> "Factor":
        return Factor(self.numbers[cases], self.words[cases])


class _Own(NamedTuple):
    terms: list[Floats]
    slopes: list[Floats]  # those that may be multiplied by another factor's
    ranks: Floats | None


def terms_of(factors: list[Factor], in_group: Floats, value: Floats) -> tuple[Terms, Codes]:
    """Return the terms, standardised, and each one's factor: -1 for a product of two. More cases get more terms."""
    fewest = min(in_group.sum(), (1 - in_group).sum())
    knots = int(np.clip(round(fewest ** (1 / 3) / 1.5), 2, _MAX_KNOTS))
    own = [_own_terms(factor, knots, in_group, value) for factor in factors]
    terms = [term for each in own for term in each.terms]
    owners = [at for at, each in enumerate(own) for _ in each.terms]
    terms += _products(own, fewest, np.stack([_standard(in_group), _standard(value)]))
    table = np.array(terms, np.float32).reshape(len(terms), len(value))
    table -= table.mean(1, keepdims=True)
    spread = np.sqrt(np.einsum("ij,ij->i", table, table) / len(value))
    table /= np.where(spread > 1e-6, spread, np.inf)[:, None]
    return table, np.array(owners + [-1] * (len(terms) - len(owners)), np.intp)


def _own_terms(factor: Factor, knots: int, in_group: Floats, value: Floats) -> _Own:
    """A number gives a spline in its rank, which no outlier bends. A common value gives a term of its own."""
    is_number = factor.words == 0
    distinct, place, times = np.unique(factor.numbers[is_number], return_inverse=True, return_counts=True)
    level = factor.words + len(distinct) - 1
    level[is_number] = place
    sizes = np.bincount(level)
    of_numbers = np.arange(len(sizes)) < len(distinct)
    is_common = sizes >= np.maximum(_MIN_LEVEL_CASES, of_numbers * _COMMON_NUMBER * len(level))
    by_size = np.argsort(-sizes, kind="stable")
    common = by_size[is_common[by_size]][:_MAX_LEVELS]
    terms = [1.0 * (level == each) for each in common]
    slopes = [term for term, each in zip(terms, common, strict=True) if not of_numbers[each]][:4]
    slopes = slopes[:1] if np.count_nonzero(sizes) == 2 else slopes
    ranks = None
    if len(distinct) > 1:
        ranks, scores = np.full(len(level), 0.5), np.zeros(len(level))
        middle = (times.cumsum() - times / 2) / times.sum()
        ranks[is_number], scores[is_number] = middle[place], ndtri(middle)[place]
        slopes.append(scores)
        if len(distinct) > 2:
            written = np.where(is_number, _standard(distinct[place]).clip(-8, 8)[is_number.cumsum() - 1], 0)
            terms += [written, scores**2, *(np.maximum(ranks - knot / knots, 0) for knot in range(knots))]
        terms.append(scores)
    # Whole numbers that repeat may be codes, such as postcodes, in which neighbours mean nothing.
    may_be_codes = _MAX_LEVELS < len(distinct) < len(level) / 4 and (distinct == distinct.round()).all()
    if np.count_nonzero(np.delete(sizes * (may_be_codes | ~of_numbers), common)) > 1:
        terms += [logit(_level_means(level, in_group)), _level_means(level, value)]
    return _Own(terms, slopes, ranks if len(distinct) > knots else None)


def _level_means(level: Codes, values: Floats) -> Floats:
    """Each case's mean of its level, from other cases than itself, and drawn towards that of all."""
    fold, size = np.arange(len(level)) % _FOLDS, (level.max() + 1) * _FOLDS
    totals, cases = (np.bincount(level * _FOLDS + fold, each, size).reshape(-1, _FOLDS) for each in (values, None))
    others, other_cases = (each.sum(1)[level] - each[level, fold] for each in (totals, cases))
    return np.asarray((others + _PRIOR_CASES * values.mean()) / (other_cases + _PRIOR_CASES))


def _products(own: list[_Own], fewest: float, targets: Floats) -> list[Floats]:
    """Products of two factors' slopes, and surfaces over two numbers, for those most tied to the group or the value."""

    def relevance(term: Floats) -> float:
        return float(np.abs(targets @ _standard(term)).sum())

    slopes = [(at, slope, relevance(slope)) for at, each in enumerate(own) for slope in each.slopes]
    pairs = sorted(
        (pair for pair in combinations(slopes, 2) if pair[0][0] != pair[1][0]),
        key=lambda pair: -pair[0][2] * pair[1][2],
    )
    most = min(int(fewest / _CASES_PER_PRODUCT), _MAX_PRODUCTS)
    products = [first[1] * second[1] for first, second in pairs[:most]]
    ranks = sorted((each.ranks for each in own if each.ranks is not None), key=relevance, reverse=True)
    hinges = [[np.maximum(each - knot, 0) for knot in (0, 1 / 4, 1 / 2, 3 / 4)] for each in ranks[:_MAX_SURFACES]]
    for first, second in list(combinations(hinges, 2))[: int(fewest / _CASES_PER_SURFACE)]:
        products += (one * other for one in first for other in second)
    return products


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() or 1))
