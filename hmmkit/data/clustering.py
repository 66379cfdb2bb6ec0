"""Rows as points, and a quick k-means of those, from which fits start."""

import numpy as np
from scipy import sparse

from hmmkit.engine.arrays import Floats, Ints


def standardise(X: Floats, clip: bool = True) -> Floats:
    """Scale columns alike, with the mean where missing and with far outliers pulled in."""
    gaps = np.isnan(X)
    seen = np.maximum(len(X) - gaps.sum(axis=0), 1)
    columns = np.where(gaps, np.nansum(X, axis=0) / seen, X).T.copy()
    tail = len(X) // 400 if clip else 0
    ends = np.partition(columns, (tail, len(X) - 1 - tail), axis=1)[:, (tail, -1 - tail)]
    varied = ends[:, 0] < ends[:, 1]
    columns[varied] = columns[varied].clip(ends[varied, :1], ends[varied, 1:])
    columns -= columns[:, :1]  # Exact for a constant column, which a mean is not.
    columns -= columns.mean(axis=1, keepdims=True)
    spread = columns.std(axis=1, keepdims=True)
    scaled: Floats = (columns / np.where(spread > 0, spread, 1)).T
    return scaled


def embed(codes: Ints, n_codes: int, size: int) -> Floats:
    """Place symbols on a sphere of `size` dimensions, near those that have the same neighbours.

    References
    ----------
    Stratos, Kim, Collins and Hsu (2014). A spectral algorithm for learning class-based n-gram
    models of natural language.
    """
    sizes = np.bincount(codes, minlength=n_codes) + 1.0
    weights = 1 / np.sqrt(sizes[codes[:-1]] * sizes[codes[1:]])
    after = sparse.csr_array((weights, (codes[:-1], codes[1:])), (n_codes, n_codes))
    neighbours = sparse.hstack((after, after.T), format="csr")
    places = np.random.default_rng(0).normal(size=(n_codes, size + 5))
    for _ in range(4):  # Subspace iteration, toward the leading singular vectors.
        places = np.linalg.qr(neighbours @ (neighbours.T @ places))[0]
    places = places[:, :size]
    return places / (np.linalg.norm(places, axis=1, keepdims=True) + 1e-12)


def cluster(points: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """Label points of shape (n_points, n_features) by greedy k-means++ on a sample of them."""
    size = max(400, 60 * n_clusters)
    sample = (
        points.take(rng.integers(len(points), size=size), axis=0) if len(points) > size else points
    )
    norms = np.square(sample).sum(axis=1)
    chosen: list[int] = []
    gaps = np.full(len(sample), 1e100)
    for _ in range(n_clusters):
        odds = gaps.cumsum()
        tries = 3 + n_clusters // 4 if chosen else 1
        picks = odds.searchsorted(rng.random(tries) * odds[-1])
        distances = norms[picks, None] - 2 * sample[picks] @ sample.T + norms
        options = np.minimum(gaps, np.maximum(distances, 1e-12))
        best = options.sum(axis=1).argmin()
        gaps = options[best]
        chosen.append(picks[best])

    def nearest(rows: Floats) -> Ints:
        labels: Ints = (2 * centres @ rows.T - np.square(centres).sum(axis=1)[:, None]).argmax(0)
        return labels

    centres = sample[chosen]
    for _ in range(4):
        members = nearest(sample) == np.arange(n_clusters)[:, None]
        centres = (members @ sample + 1e-9 * centres) / (members.sum(axis=1)[:, None] + 1e-9)
    return nearest(points)
