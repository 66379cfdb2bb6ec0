"""Multinomial logistic regressions of the next state on covariates, one for each present state.

Logits have the shape (n_models, n_outcomes, 1 + n_inputs), with the intercept first. The kernels
pass over inputs that are zero and over states that a row is not in, so that neither many levels
nor many states cost their square.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints, Mask, in_rows
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.simd import Lanes, lanes_for
from hmmkit.model.linear import Scaling

_LEAST_SCORE = -200.0  # Below the best. Only a forbidden outcome is impossible.
_NEGLIGIBLE = 1e-13  # A row's expected count.


class Regressions:
    """Logits, laid out for the kernels.

    Inputs are standardised by `scaling`. But the `indicators` are centred only after the kernels
    have run, since most are zero until then.
    """

    def __init__(self, logits: Floats, allowed: Mask, scaling: Scaling, indicators: Mask) -> None:
        n, m, p = self.shape = logits.shape
        origin = np.where(indicators, 0, scaling.centre)
        self.means = np.append(0, (scaling.centre - origin) / scaling.scale)
        self.inputs = origin, 1 / scaling.scale, self.means
        self.lanes = lanes_for(min(m, 8))
        # The outcomes come last, and forbidden ones fill the last vector.
        self.logits = np.zeros((n, p, m + -m % len(self.lanes)))
        self.logits[:, :, :m] = scaling._replace(centre=origin).standardised(logits).mT
        self.logits[:, 0, :m] += np.where(allowed, 0, -np.inf)
        self.logits[:, 0, m:] = -np.inf

    def _arguments(self, X: Floats) -> tuple[Lanes, Floats, Floats, Floats, Floats, Floats]:
        if X.shape[1] != self.shape[2] - 1:
            raise ValueError(f"X has {X.shape[1]} covariates, not {self.shape[2] - 1}.")
        return self.lanes, self.logits, in_rows(X), *self.inputs

    def probabilities(self, X: Floats) -> Floats:
        """Give an array of shape (n_rows, n_models, n_outcomes). A missing input takes its mean."""
        found = buffer((len(X), *self.shape[:2]))
        _probabilities(*self._arguments(X), found)
        return found

    def derivatives(self, X: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Give the curvature and the gradient of ``sum(counts * log(probabilities))``.

        They are by the standardised logits. The curvature has the last two axes of those twice.
        """
        (n, m, p), width, means = self.shape, self.logits.shape[2], self.means
        gradient, products = np.zeros((n, p, width)), np.zeros((n, p, p, m + 1, width))
        _derivatives(*self._arguments(X), in_rows(counts).reshape(len(X), n, m), gradient, products)
        curvature = products[..., m, :m, None] * np.eye(m) - products[..., :m, :m]
        curvature += curvature.swapaxes(1, 2) * (1 - np.eye(p))[..., None, None]
        curvature -= curvature[:, :1] * means[:, None, None, None]
        curvature -= curvature[:, :, :1] * means[:, None, None]
        gradient -= gradient[:, :1] * means[:, None]
        return curvature.transpose(0, 3, 1, 4, 2), gradient[..., :m].mT


@inline
def _read(
    X: Floats, row: int, origin: Floats, units: Floats, means: Floats, terms: Ints, values: Floats
) -> int:
    """List a row's terms that are not zero, and count them. The first is the intercept's."""
    count = 1
    for k in range(X.shape[1]):
        value = (X[row, k] - origin[k]) * units[k]
        terms[count], values[count] = k + 1, means[k + 1] if np.isnan(value) else value
        count += value != 0
    return count


@inline
def _exponentiate(
    lanes: Lanes, logits: Floats, model: int, terms: Ints, values: Floats, count: int, odds: Floats
) -> float:
    """Fill in one model's odds against its likeliest outcome, and give their sum."""
    _, p, width = logits.shape
    tops = simd.full(lanes, -np.inf)
    for at in range(0, width, len(lanes)):
        scores = simd.load(lanes, logits, model * p * width + at)
        for k in range(1, count):
            scores += simd.load(lanes, logits, (model * p + terms[k]) * width + at) * values[k]
        simd.store(odds, at, scores)
        tops = simd.maximum(tops, scores)
    top, sums = simd.peak(tops), simd.full(lanes, 0.0)
    for at in range(0, width, len(lanes)):
        scores = simd.load(lanes, odds, at) - top
        some = simd.above(scores, -np.inf, simd.exp(simd.maximum(scores, _LEAST_SCORE)), 0.0)
        simd.store(odds, at, some)
        sums += some
    return float(simd.total(sums))


@kernel
def _probabilities(
    lanes: Lanes,
    logits: Floats,
    X: Floats,
    origin: Floats,
    units: Floats,
    means: Floats,
    found: Floats,
) -> None:
    (_, n, m), (_, p, width) = found.shape, logits.shape
    terms, values, odds = np.zeros(p, np.intp), np.ones(p), np.empty(width)
    for row in range(len(X)):
        count = _read(X, row, origin, units, means, terms, values)
        for model in range(n):
            unscale = 1 / _exponentiate(lanes, logits, model, terms, values, count, odds)
            for at in range(0, m, len(lanes)):
                probs = simd.load(lanes, odds, at) * unscale
                simd.store_first(found, (row * n + model) * m + at, m - at, probs)


@kernel
def _derivatives(
    lanes: Lanes,
    logits: Floats,
    X: Floats,
    origin: Floats,
    units: Floats,
    means: Floats,
    counts: Floats,
    gradient: Floats,
    products: Floats,
) -> None:
    """Add up, for half the pairs of terms, the probabilities' outer products and then them too."""
    (_, n, m), (_, p, width) = counts.shape, logits.shape
    terms, values, odds = np.zeros(p, np.intp), np.ones(p), np.empty(width)
    for row in range(len(X)):
        count = _read(X, row, origin, units, means, terms, values)
        for model in range(n):
            total, size, first = 0.0, 0.0, (row * n + model) * m
            for outcome in range(m):
                total += counts[row, model, outcome]
                size += abs(counts[row, model, outcome])
            if size < _NEGLIGIBLE:
                continue
            share = 1 / _exponentiate(lanes, logits, model, terms, values, count, odds)
            for at in range(0, width, len(lanes)):
                expected = simd.load(lanes, odds, at) * (max(total, 0.0) * share)
                misfit = simd.load_first(lanes, counts, first + at, m - at, 0.0) - expected
                for k in range(count):
                    term = model * p + terms[k]
                    _add(lanes, gradient, term * width + at, misfit * values[k])
                    for other in range(k + 1):
                        pair = (term * p + terms[other]) * (m + 1) * width + at
                        weighted = expected * (values[k] * values[other])
                        for outcome in range(m):
                            _add(
                                lanes,
                                products,
                                pair + outcome * width,
                                weighted * (odds[outcome] * share),
                            )
                        _add(lanes, products, pair + m * width, weighted)


@inline
def _add(lanes: Lanes, sums: Floats, at: int, vector: simd.Vector) -> None:
    simd.store(sums, at, simd.load(lanes, sums, at) + vector)
