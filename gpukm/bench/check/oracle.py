"""Right answers in plain float64, sharing no code with any library that they judge."""

from typing import NamedTuple

import numpy as np

from gpukm.bench.check.blocks import map_blocks

REGULARISATION = 1e-6  # what a mixture adds to each variance
_PRODUCT_ERROR = 2.0**-48  # for each column, relative to the squared norms; generous


class Mixture(NamedTuple):
    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d) if diagonal, else (k, d, d)


def distances(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """The defining distance between the last axes: squared differences, summed in column order."""
    differences = np.asarray(rows, np.float64) - np.asarray(centers, np.float64)
    return np.cumsum(np.square(differences, out=differences), axis=-1)[..., -1]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector at length 1, or zero. Among these, the nearest has the greatest cosine."""
    given = np.reshape(vectors, (-1, np.shape(vectors)[-1]))
    exact = np.empty(given.shape)

    def scale(part: slice) -> None:
        exact[part] = given[part]
        lengths = np.sqrt(np.einsum("ij,ij->i", exact[part], exact[part]))[:, None]
        np.divide(exact[part], lengths, out=exact[part], where=lengths > 0)

    map_blocks(scale, *given.shape)
    return exact.reshape(np.shape(vectors))


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """The lowest center at the least defining distance. A product rules out the distant ones."""
    origin = centers.mean(axis=0, dtype=np.float64)
    moved = centers - origin
    norms = np.square(moved).sum(axis=1)

    def label(part: slice) -> np.ndarray:
        block = rows[part] - origin
        scores = block @ moved.T
        scores *= -2
        scores += norms
        margins = _PRODUCT_ERROR * (block.shape[1] + 4) * (np.square(block).sum(1) + norms.max())
        close = scores <= (scores.min(axis=1) + margins)[:, None]
        labels = close.argmax(axis=1)
        for row in np.flatnonzero(np.count_nonzero(close, axis=1) > 1):
            candidates = np.flatnonzero(close[row])
            labels[row] = candidates[distances(rows[part][row], centers[candidates]).argmin()]
        return labels

    return np.concatenate(map_blocks(label, len(rows), max(centers.shape)))


def inertia(rows: np.ndarray, centers: np.ndarray, labels: np.ndarray | None = None) -> float:
    """The rows' squared distances to the centers that `labels` name, or else to the nearest."""
    own = nearest(rows, centers) if labels is None else labels
    exact = np.asarray(centers, np.float64)

    def total(part: slice) -> float:
        differences = exact[own[part]]
        differences -= rows[part]
        return float(np.einsum("ij,ij", differences, differences))

    return sum(map_blocks(total, *rows.shape))


def log_densities(rows: np.ndarray, mixture: Mixture) -> np.ndarray:
    """The log of each component's weight times its density at each row: (n, k)."""
    columns = []
    for weight, mean, covariance in zip(*(np.float64(part) for part in mixture), strict=True):
        if covariance.ndim == 1:
            scales = np.sqrt(covariance)
            whitened = (rows - mean) / scales
        else:
            root = np.linalg.cholesky(covariance)
            scales, whitened = root.diagonal(), (rows - mean) @ np.linalg.inv(root).T
        constant = np.log(weight) - np.log(scales).sum() - len(mean) * np.log(2 * np.pi) / 2
        columns.append(constant - np.square(whitened).sum(axis=1) / 2)
    return np.stack(columns, axis=1)


def gaussian_of(rows: np.ndarray, weights: np.ndarray, full: bool) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean and covariance."""
    shares = weights / weights.sum()
    mean = shares @ rows
    offsets = rows - mean
    if full:
        return mean, (offsets.T * shares) @ offsets + REGULARISATION * np.eye(len(mean))
    return mean, shares @ np.square(offsets) + REGULARISATION


def em_step(rows: np.ndarray, mixture: Mixture) -> Mixture:
    logs = log_densities(rows, mixture)
    responsibilities = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
    full = mixture.covariances.ndim == 3
    parts = zip(*(gaussian_of(rows, own, full) for own in responsibilities.T), strict=True)
    return Mixture(responsibilities.mean(axis=0), *map(np.array, parts))


def silhouettes(rows: np.ndarray, labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Those of the chosen rows, each against every row. Labels count from 0, without gaps."""
    sizes = np.bincount(labels)

    def add_up(part: slice) -> np.ndarray:
        block = rows[part].astype(np.float64)
        sums = np.empty((len(chosen), len(sizes)))
        for own, row in zip(sums, rows[chosen], strict=True):
            offsets = block - row
            lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
            own[:] = np.bincount(labels[part], lengths, len(sizes))
        return sums

    sums, home = np.sum(map_blocks(add_up, *rows.shape), axis=0), labels[chosen]
    at_home = np.arange(len(chosen)), home
    inside = sums[at_home] / np.maximum(sizes[home] - 1, 1)
    sums[at_home] = np.inf
    outside = (sums / sizes).min(axis=1)
    larger = np.maximum(inside, outside)
    return np.where(
        (sizes[home] > 1) & (larger > 0), (outside - inside) / (larger + (larger == 0)), 0
    )
