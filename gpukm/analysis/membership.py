"""Which cluster each row is in, from whatever the caller has of a fit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukm.algorithms.mixture.result import Mixture
from gpukm.algorithms.result import KMeansResult
from gpukm.analysis.fitted import as_model, count_labels
from gpukm.analysis.sample import Sample, sample_rows
from gpukm.data.inputs.interop import on_host

_SPARE_NUMBERS = 2**16  # that labels may skip
_ROWS_TO_RECOGNISE, _WELL_ABOVE_CHANCE, _CLEARLY_BETTER = 500, 10, 4


class Membership(NamedTuple):
    """`labels`, a way to label some rows, or a fit's both. A label of -1 is no cluster."""

    labels: np.ndarray | None
    predict: Callable[[np.ndarray], Any] | None
    sizes: np.ndarray | None  # (k,) over all rows, where known
    centers: np.ndarray | None = None  # if each row is with the nearest of these, as in k-means

    def of(self, sample: Sample) -> np.ndarray:
        if self.labels is None:
            return self._predicted(sample.values)
        labels = self.labels[sample.rows].astype(np.int64)
        if self.predict is not None and self._are_of_other_rows(labels, sample):
            raise ValueError(
                "X has as many rows as were fitted, but the fit's labels bear no relation to them. "
                "For other or reordered rows pass their own labels, such as model.predict(X); for "
                "other columns of the fitted rows pass model.labels_"
            )
        return labels

    def _predicted(self, values: np.ndarray) -> np.ndarray:
        assert self.predict is not None
        return as_labels(self.predict(values), len(values)).astype(np.int64)

    def _are_of_other_rows(self, labels: np.ndarray, sample: Sample) -> bool:
        """Predictions alone cannot tell, since X may be the fitted rows in other units."""
        some = sample_rows(len(labels), _ROWS_TO_RECOGNISE, sample.seed)
        values, labels = sample.values[some], labels[some]
        if values.ndim != 2:
            return False
        explained = _share_explained(values, labels)
        if explained > _WELL_ABOVE_CHANCE * (len(np.unique(labels)) - 1) / len(labels):
            return False
        try:
            predicted = self._predicted(values)
        except ValueError:  # these are not the fitted columns
            return False
        return _share_explained(values, predicted) > _CLEARLY_BETTER * explained > 0

    def sizes_from(self, labels: np.ndarray, n_rows: int) -> np.ndarray:
        """The known sizes, or an estimate from a sample's labels."""
        if self.sizes is None:
            return np.rint(count_labels(labels) * (n_rows / len(labels))).astype(np.int64)
        if labels.max() >= len(self.sizes):
            raise ValueError(f"sizes has {len(self.sizes)} clusters, but a label is {labels.max()}")
        return self.sizes


def _share_explained(values: np.ndarray, labels: np.ndarray) -> float:
    """Of the columns' variance, each measured by its own range."""
    gaps = values - values[0].astype(np.float64)  # so that a constant column is exactly zero
    gaps -= gaps.mean(axis=0)
    gaps /= np.maximum(np.ptp(gaps, axis=0), 1e-300)
    distinct, numbers = np.unique(labels, return_inverse=True)
    means, sizes = cluster_means(gaps, numbers, np.ones(len(gaps)), len(distinct))
    return float((np.square(means).sum(axis=1) * sizes).sum() / (np.square(gaps).sum() or 1))


def as_membership(clusters: Any, n_rows: int, sizes: Any = None) -> Membership:
    """From labels, a fit's result, a fitted estimator, or a function that labels rows."""
    known = None if sizes is None else np.asarray(sizes, np.int64)
    if callable(clusters):
        return Membership(None, clusters, known)
    if hasattr(clusters, "fit") or hasattr(clusters, "cluster_sizes"):
        return _of_fit(clusters, n_rows, known)
    labels = as_labels(clusters, n_rows)
    return Membership(labels, None, count_labels(labels) if known is None else known)


def _of_fit(fit: Any, n_rows: int, known: np.ndarray | None) -> Membership:
    labels = getattr(fit, "labels_", getattr(fit, "labels", ()))
    sizes = getattr(fit, "cluster_sizes_", getattr(fit, "cluster_sizes", None))
    if known is None and sizes is not None and np.sum(sizes) == n_rows:
        known = sizes
    labeller: Callable[[np.ndarray], Any] | None = None
    centers = None
    if hasattr(fit, "predict"):
        labeller = partial(_predict_unnamed, fit)
    elif isinstance(fit, KMeansResult | Mixture):
        labeller = as_model(fit).predict
        centers = None if isinstance(fit, Mixture) else on_host(fit.centers).astype(np.float64)
    if len(labels) == n_rows:
        return as_membership(labels, n_rows, known)._replace(predict=labeller)
    if labeller is not None:
        return Membership(None, labeller, known, centers)
    raise ValueError(
        f"The fit has {len(labels)} labels, but X has {n_rows} rows; pass a label for each row, "
        "or a function that labels rows"
    )


def _predict_unnamed(model: Any, values: np.ndarray) -> Any:
    """A model that was fitted to named columns warns unless it is given their names."""
    names = getattr(model, "feature_names_in_", None)
    if names is None or len(names) != values.shape[1]:
        return model.predict(values)
    import pyarrow

    return model.predict(pyarrow.table(list(values.T), names=list(names)))


def as_labels(values: Any, n_rows: int | None = None) -> np.ndarray:
    """Whole numbers from -1 up on the host, not copied where they are so already."""
    labels = on_host(values)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1 or not len(labels) or n_rows not in (None, len(labels)):
        rows = "rows" if n_rows is None else f"the {n_rows} rows"
        raise ValueError(f"There must be a label for each of {rows}, not shape {labels.shape}")
    is_whole = labels.dtype.kind in "biu" or (
        labels.dtype.kind == "f" and bool((labels == np.rint(labels)).all())
    )
    if not (is_whole and labels.min() >= -1 and 0 <= labels.max() < len(labels) + _SPARE_NUMBERS):
        raise ValueError(
            "Labels must number the clusters from 0, with -1 for a row in none; "
            "numpy.unique(labels, return_inverse=True)[1] numbers any others"
        )
    return labels if labels.dtype.kind in "iu" else labels.astype(np.int64)


def cluster_means(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's weighted mean, NaN if it has no weight, and that weight. No label is -1."""
    masses, width = np.bincount(labels, weights, k), values.shape[1]
    cells = (labels[:, None] * width + np.arange(width)).ravel()
    totals = np.bincount(cells, (values * weights[:, None]).ravel(), k * width).reshape(k, width)
    with np.errstate(invalid="ignore"):
        return totals / masses[:, None], masses


def cluster_medians(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int, middle_rows: int = 1
) -> np.ndarray:
    """Each cluster's weighted median of each column, as (k, d). NaN values are left out.

    With an odd `middle_rows` above 1, it is the mean of that many values around the median, so
    that it is no single row's value. It is NaN where there are fewer.
    """
    medians, reach = np.full((k, values.shape[1]), np.nan), middle_rows // 2
    counted = np.flatnonzero(weights > 0)
    counted = counted[labels[counted].argsort(kind="stable")]
    clusters, starts = np.unique(labels[counted], return_index=True)
    for cluster, rows in zip(clusters, np.split(counted, starts[1:]), strict=False):
        columns = np.ascontiguousarray(values[rows].T)
        counts = np.count_nonzero(~np.isnan(columns), axis=1)
        low, high = _middle_places(columns, weights[rows], counts)
        columns.sort()  # NaN comes last
        first = np.minimum(low - reach, counts - middle_rows).clip(0)
        last = np.maximum(high + reach, middle_rows - 1).clip(max=counts - 1)
        places = first[:, None] + np.arange((last - first).max(initial=0) + 1)
        is_middle = places <= last[:, None]
        middle = np.take_along_axis(columns, places * is_middle, 1).astype(np.float64)
        means = np.where(is_middle, middle, 0).sum(axis=1) / is_middle.sum(axis=1).clip(1)
        medians[cluster] = np.where(counts >= middle_rows, means, np.nan)
    return medians


def _middle_places(
    columns: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The two places in each sorted column between which half of the weight lies. Often equal."""
    if weights.min() == weights.max():
        return (counts - 1) // 2, counts // 2
    is_present = np.arange(len(weights)) < counts[:, None]
    running = (weights[columns.argsort()] * is_present).cumsum(axis=1)
    low, high = (
        (running < running[:, -1:] * half).sum(axis=1) for half in (0.5 - 1e-12, 0.5 + 1e-12)
    )
    return low, high
