"""`KMeans`: scikit-learn's estimator protocol around `gpukm.functions.kmeans.kmeans`."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpukm.algorithms.result import KMeansResult
from gpukm.estimators.base import CenterEstimator, print_progress
from gpukm.functions import kmeans as functions
from gpukm.functions.given_centers import result_of_centers


class KMeans(CenterEstimator):
    """Exact, reproducible k-means, with scikit-learn's interface.

    X of one column gets the best possible centers, in ascending order, unless `init` gives centers
    or the sizes are limited. The options of the search and the iterations then have no effect.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centers, at most the number of rows.
    init : str, callable or array of shape (n_clusters, n_features), default="k-means++"
        "k-means++"; "random" for random rows; "random-partition" for the means of random parts;
        "uniform" for random points in the data's range; the starting centers; or a function
        `init(X, n_clusters, random_state)` that returns them.
    n_init : int or "auto", default="auto"
        Starts to run; the lowest inertia wins. "auto" is 1 for "k-means++" and 10 for the other
        methods. Given centers are run once.
    max_iter : int, default=300
        The most iterations of one start.
    tol : float, default=1e-4
        A start stops when the centers' squared movement is within `tol` times the columns' mean
        variance, measured so that outliers cannot inflate it. With 0, it stops when none moves.
        For thousands of centers, the default stops as soon as iterating gains little.
    algorithm : {"lloyd", "elkan", "hartigan"}, default="lloyd"
        The first two mean Lloyd's algorithm, whose result Elkan's shares. "hartigan" then moves
        single rows between clusters until no such move lowers the inertia.
    refine : "auto" or bool, default="auto"
        Search past the first local optimum, by moving centers from where they help least to where
        the error is highest. "auto" does so unless `init` is an array; True searches far
        harder; False runs Lloyd's algorithm alone. From 128 centers, or more for narrow or few
        rows, "auto" replaces k-means++ and the search with a tree of smaller fits.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", rows and centers are scaled to unit length, in float64 whatever their type.
        Labels, distances and sums of squares are then those of the unit vectors: a squared
        distance is twice 1 - cosine.
    size_min, size_max : int or None, default=None
        Hard limits on the rows in each cluster. `labels_` is then the cheapest labelling within
        them, which the sums of squares describe; `predict` still gives the nearest center.
    sample_size : int or None, default=None
        Fit the centers to a seeded sample of this many rows, at least `n_clusters`. Labels and sums
        of squares are still those of all rows.
    random_state : int, RandomState, Generator or None, default=None
        With None a fresh seed is drawn, and kept in `seed_`.
    verbose : int, default=0
        Print a line as each start is seeded and as it iterates.
    copy_x : bool, default=True
        Has no effect: X is never changed.
    contamination : float or None, default=None
        The share of the training rows, by weight, that `is_anomaly` flags as far from any center.
        Extreme rows among them get no weight in the fit.
    backend : {"auto", "cuda", "numba", "numpy"}, default="auto"
        Where to compute.
    devices : sequence of int, "all" or None, default=None
        GPUs among which to divide the rows.
    memory_limit : int, str or None, default=None
        The most memory to take beyond X and the labels: bytes, or text such as "2GB". Rows that do
        not fit are streamed. None allows three quarters of what is free.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 and narrower floats and for 8-bit integers; otherwise float64.
    labels_ : int32 ndarray of shape (n_samples,)
        Each row's nearest center, the lowest on a tie. Without size limits, `predict(X)`.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centers.
    n_iter_ : int
        Iterations of the winning start.
    cluster_sizes_ : int64 ndarray of shape (n_clusters,)
        The rows in each cluster, whatever their weight.
    within_ss_ : ndarray of shape (n_clusters,)
        Each cluster's share of `inertia_`.
    total_ss_ : float
        The weighted sum of the rows' squared distances to their common mean.
    between_ss_ : float
        `total_ss_ - inertia_`. With the cosine it is the weighted sum of squares of the clusters'
        means about the common mean. That is larger, since a mean is shorter than its unit center.
    threshold_ : float
        With `contamination`: the distance to the nearest center above which a row is an anomaly.
    backend_ : str
        The backend that ran the fit.
    seed_ : int
        Repeats the fit when given as `random_state`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.
    """

    _kind = "kmeans"
    sample_size: int | None = None  # for a model that was pickled without it

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        algorithm: str = "lloyd",
        refine: bool | str = "auto",
        metric: str = "euclidean",
        size_min: int | None = None,
        size_max: int | None = None,
        sample_size: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
        copy_x: bool = True,
        contamination: float | None = None,
        backend: str = "auto",
        devices: Any = None,
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.refine = refine
        self.metric = metric
        self.size_min = size_min
        self.size_max = size_max
        self.sample_size = sample_size
        self.random_state = random_state
        self.verbose = verbose
        self.copy_x = copy_x
        self.contamination = contamination
        self.backend = backend
        self.devices = devices
        self.memory_limit = memory_limit

    @classmethod
    def from_centers(cls, centers: Any, **parameters: Any) -> Self:
        """A model that predicts with these centers. Its `fit` would start from them.

        It has seen no rows, so `labels_` is empty, and the sizes and sums of squares are zero.

        Parameters
        ----------
        centers : array or data frame of shape (n_clusters, n_features)
        **parameters
            Those of `KMeans`, except `n_clusters` and `init`.
        """
        result = result_of_centers(centers, parameters.get("metric", "euclidean"))
        model = cls(len(result.centers), init=result.centers.copy(), **parameters)
        model._match_columns(centers, reset=True)
        model._keep(result)
        return model

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.cluster.KMeans` with a copy of these centers and labels.

        For the cosine it is the last step of a pipeline, which first scales rows to unit length.
        """
        from sklearn import cluster, pipeline, preprocessing

        check_is_fitted(self)
        centers = np.array(self.cluster_centers_, order="C")
        if is_cosine := self.metric == "cosine":
            centers = preprocessing.normalize(centers)
        # A fit of one row sets the private attributes that scikit-learn's methods need.
        model = cluster.KMeans(1, init=centers[:1]).fit(centers[:1])
        model.set_params(
            n_clusters=len(centers), init=centers.copy(), max_iter=self.max_iter, tol=self.tol
        )
        model.cluster_centers_, model._n_features_out = centers, len(centers)
        model.labels_, model.inertia_ = self.labels_.copy(), self.inertia_
        model.n_iter_ = self.n_iter_
        first = preprocessing.Normalizer().fit(centers[:1]) if is_cosine else model
        if hasattr(self, "feature_names_in_"):
            first.feature_names_in_ = self.feature_names_in_.copy()
        return pipeline.make_pipeline(first, model) if is_cosine else model

    def _cluster(self, rows: Any, sample_weight: Any) -> KMeansResult:
        return functions.kmeans(
            rows,
            self.n_clusters,
            init=self.init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            algorithm=self.algorithm,
            refine=self.refine,
            size_min=self.size_min,
            size_max=self.size_max,
            sample_size=self.sample_size,
            sample_weight=sample_weight,
            random_state=self.random_state,
            callback=print_progress if self.verbose else None,
            **self._placement(),
        )

    def _placement(self) -> Any:
        return {**super()._placement(), "metric": self.metric}
