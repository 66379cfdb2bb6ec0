"""Newton's method for generalised linear models, which `GLM` and `Covariates` share.

Coefficients have the shape (n_models, n_predictors, 1 + n_inputs), with the intercept first.
Statistics are taken on standardised inputs, so that neither units nor offsets cost precision.
"""

from typing import NamedTuple

import numpy as np

from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Statistics
from hmmkit.model.numerical import as_quadratic, newton_step, slope_at

_RIDGE = 1e-6  # Keeps the coefficients finite when an input separates the outcomes perfectly.


class Scaling(NamedTuple):
    """How inputs are standardised, and how strongly their slopes are then shrunk."""

    centre: Floats
    scale: Floats
    penalty: float

    def inputs(self, X: Floats) -> Floats:
        """Give ones and the standardised inputs, of shape (1 + n_inputs, n_rows); 0 if missing."""
        rows = np.ones((1 + X.shape[1], len(X)))
        rows[1:] = (X.T - self.centre[:, None]) / self.scale[:, None]
        rows[np.isnan(rows)] = 0
        return rows

    def standardised(self, coefs: Floats) -> Floats:
        """Give the coefficients that go with `inputs`."""
        return coefs @ self._basis()

    def _basis(self) -> Floats:
        basis = np.diag(np.append(1, self.scale))
        basis[1:, 0] = self.centre
        return basis

    def _ridges(self) -> Floats:
        return np.append(0, np.full(len(self.scale), self.penalty)) + _RIDGE

    def log_prior(self, coefs: Floats) -> float:
        """Give the log-density of the ridge."""
        return -float((np.square(self.standardised(coefs)) @ self._ridges()).sum()) / 2

    def quadratic(self, coefs: Floats, curvature: Floats, gradient: Floats) -> Statistics:
        """Summarise derivatives by the standardised coefficients."""
        n, size = len(coefs), coefs[0].size
        at = self.standardised(coefs).reshape(n, size)
        return as_quadratic(curvature.reshape(n, size, size), gradient.reshape(n, size), at)

    def gradient(self, coefs: Floats, stats: Statistics) -> Floats:
        """Give the derivatives by the coefficients themselves."""
        at = self.standardised(coefs)
        return slope_at(stats, at.reshape(len(at), -1)).reshape(at.shape) @ self._basis().T

    def step(
        self, coefs: Floats, stats: Statistics, index: Ints, centred: bool, reach: float
    ) -> Floats:
        """Give the coefficients after a Newton step that moves no standardised one beyond `reach`.

        `index` numbers the free values. They cannot be `centred` if any intercept is constrained,
        since every slope would then move it.
        """
        (n, m, p), basis = coefs.shape, self._basis()
        at, ridges = (coefs @ basis).reshape(n, -1), np.tile(self._ridges(), m)
        curvature, gradient = (
            stats["curvature"] + np.diag(ridges),
            slope_at(stats, at) - ridges * at,
        )
        if not centred:
            whole = np.kron(np.eye(m), basis)
            curvature, gradient = whole @ curvature @ whole.T, gradient @ whole.T
        step = newton_step(index.reshape(n, -1), curvature, gradient).reshape(n, m, p)
        standard = step if centred else step @ basis
        coupled = (index >= 0).sum() > index.max() + 1
        longest = np.abs(standard).max(axis=None if coupled else (1, 2), keepdims=True)
        if centred:
            slopes = step[..., 1:] / self.scale
            step = np.concatenate(
                (step[..., :1] - (slopes @ self.centre)[..., None], slopes), axis=2
            )
        return np.asarray(coefs + step / np.maximum(longest / reach, 1))


def softmax(scores: Floats) -> Floats:
    """Normalise scores of shape (..., n_outcomes, n_rows) in place. Only -inf gives zero."""
    scores -= scores.max(axis=-2, keepdims=True)
    np.exp(np.maximum(scores, -200, out=scores, where=scores > -np.inf), out=scores)
    scores /= scores.sum(axis=-2, keepdims=True)
    return scores


def softmax_derivatives(probs: Floats, counts: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Give the curvature and the gradient of one multinomial logistic regression.

    `probs` and `counts` have the shape (n_outcomes, n_rows), and `inputs` (n_inputs, n_rows).
    """
    (m, n_rows), p = probs.shape, len(inputs)
    expected = probs * np.maximum(counts.sum(axis=0), 0)
    weighted = (expected[:, None] * inputs).reshape(m * p, n_rows)
    curvature = -(weighted @ (probs[:, None] * inputs).reshape(m * p, n_rows).T).reshape(m, p, m, p)
    curvature[range(m), :, range(m)] += (weighted @ inputs.T).reshape(m, p, p)
    return curvature, (counts - expected) @ inputs.T
