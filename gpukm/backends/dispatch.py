"""The only code that chooses a backend. The choice is one of speed alone."""

import ctypes
import math
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from gpukm.backends.base import Array, Backend, BackendUnavailableError, is_on_device
from gpukm.backends.numpy import NumpyBackend
from gpukm.runtime.cores import allowed_cores
from gpukm.runtime.first_use import LOADING

BACKEND_NAMES = ("cuda", "numba", "numpy")

# The work above which an operation is worth a slower start. "Products" are those of `row_work`:
# the numpy backend does about 5e9 a second, and numba about 2e11 on each core.
THRESHOLDS = {
    "gpu": 2e10,  # products for each core that the process may use
    # For numba's main kernels, which k-means uses.
    "compiling": 3e9,  # products of all of the process's jobs together
    "loading": 4e7,  # the same, if an earlier process has compiled the kernels
    "warm starts": 4e8,  # products of a series of small fits
    "refits": 5e5,  # products of one pass of each fit in a series
    # For kernels that compile on their own first use; see `without_compiling`.
    "batched": 5e7,  # products of one pass over all problems
    "pairwise": 5e8,  # terms of distances: about a second on numpy
    "sparse": 2**23,  # rows times columns
    "top": 2e10,  # products
    # For `host_backend`.
    "centers": 2**16,  # values
    "mixture": 3 * 2**20,  # nanoseconds of a pass on numpy
    "silhouette": 3e7,  # nanoseconds on numpy
}

_PRODUCTS_PER_PASS = 500_000  # numpy's overhead on the smallest block
# No matrix product screens the other metrics, so on numpy a pair costs this many of k-means' pairs.
_PAIRWISE_SLOWDOWN = 8
_COMPILING = "gpukm.backends.numba.kernels.compiling"


def open_backend(name: str, rows: Array = None) -> Backend:
    """The backend of this name, or a `BackendUnavailableError` that says what is missing."""
    if name == "cuda":
        with LOADING:
            from gpukm.backends.cuda import open_cuda

        return open_cuda(rows)
    if name == "numba":
        try:
            with LOADING:
                from gpukm.backends.numba import NumbaBackend
        except ImportError as error:
            raise BackendUnavailableError(f"numba cannot be imported: {error}") from error
        return NumbaBackend()
    if name == "numpy":
        return NumpyBackend()
    raise ValueError(f"backend must be 'auto', 'cuda', 'numba' or 'numpy', not {name!r}")


def open_gpus(numbers: Sequence[int] | None) -> list[Backend]:
    """The cuda backend on each of these GPUs, or on all."""
    from gpukm.backends.cuda import open_cuda_on

    return open_cuda_on(numbers)


def off_device(values: Any) -> Any:
    """A device array copied to the host; anything else as it is."""
    return open_backend("cuda", values).to_host(values) if is_on_device(values) else values


def row_work(k: int, width: int) -> int:
    """What one row costs a pass of k-means: products of its values and the centers', and upkeep."""
    return (k + 16) * (width + 6)


def choose_backend(name: str, rows: Array, k: int, passes: int) -> Backend:
    """The backend of this name, or for "auto" the best for `passes` passes with `k` centers.

    `rows` is anything that has the data's shape, (n, d). A device array chooses its own GPU.
    """
    if name != "auto" or is_on_device(rows):
        return open_backend("cuda" if name == "auto" else name, rows)
    n, width = rows.shape
    products = passes * n * row_work(k, width)
    if gpu := gpu_for(products):
        return gpu
    if _small_jobs.have_earned_numba(passes, products) and _numba_is_usable():
        return open_backend("numba")
    return NumpyBackend()


def choose_for_pairs(name: str, rows: Array, pairs: int) -> str:
    """The name of the backend that is to measure so many pairs of rows like these."""
    if name != "auto":
        return name
    n, width = rows.shape
    backend = choose_backend(name, rows, _PAIRWISE_SLOWDOWN * pairs // n, passes=1)
    return without_compiling(backend, "pairwise", pairs * (width + 6)).name


def choose_for_series(name: str, operation: str, work: float, is_kmeans: bool = True) -> str:
    """The backend's name for a series of small fits, which must not start numba half way through.

    Models other than k-means have kernels of their own, so loaded ones are of no help to them.
    """
    is_small = name == "auto" and work < THRESHOLDS[operation]
    return "numpy" if is_small and not (is_kmeans and _numba_is_loaded()) else name


def gpu_for(products: float) -> Backend | None:
    """The cuda backend, if there is a usable GPU and this much work repays copying rows to it."""
    is_large = products > THRESHOLDS["gpu"] * allowed_cores()
    return open_backend("cuda") if is_large and _gpu_is_usable() else None


def host_backend(work: float, operation: str = "centers") -> NumpyBackend:
    """numpy or numba, by the amount of work alone.

    What is loaded or compiled plays no part. So where the two round differently, as in mixtures
    and silhouettes, the same call gives the same bytes every time.
    """
    if work > THRESHOLDS[operation] and _numba_is_usable():
        return cast(NumpyBackend, open_backend("numba"))
    return NumpyBackend()


def host_beside(
    backend: Backend, work: float = math.inf, operation: str = "centers"
) -> NumpyBackend:
    """For the host's share of a job: the job's own backend, or beside a GPU `host_backend`."""
    return backend if isinstance(backend, NumpyBackend) else host_backend(work, operation)


def without_compiling(backend: Any, operation: str, work: float = 0) -> Any:
    """The backend, or numpy until this operation's jobs together would have repaid compiling it."""
    if work >= THRESHOLDS[operation] or backend.is_ready(operation):
        return backend
    _uncompiled_work[operation] += work
    return backend if _uncompiled_work[operation] >= THRESHOLDS[operation] else NumpyBackend()


_uncompiled_work = defaultdict[str, float](float)


class _SmallJobs:
    """Keeps small jobs on numpy until, together, they would have repaid starting numba."""

    def __init__(self) -> None:
        self.products = 0

    def have_earned_numba(self, passes: int, products: int) -> bool:
        earlier = self.products
        self.products += products + passes * _PRODUCTS_PER_PASS
        if self.products > THRESHOLDS["compiling"] or _numba_is_loaded():
            return True
        # Loading costs far less than compiling, so a few small jobs repay it, or one larger job.
        return max(earlier, products / 2) >= THRESHOLDS["loading"] and _numba_is_on_disk()


_small_jobs = _SmallJobs()


def _numba_is_loaded() -> bool:
    compiling = sys.modules.get(_COMPILING)
    return compiling is not None and compiling.load_kernels.cache_info().currsize > 0


@cache
def _numba_is_usable() -> bool:
    try:
        open_backend("numba")
    except BackendUnavailableError as error:
        warnings.warn(f"Using the slow numpy backend: {error}", stacklevel=6)
        return False
    return True


@cache
def _numba_is_on_disk() -> bool:
    return _numba_is_usable() and sys.modules[_COMPILING].kernels_are_on_disk()


def has_cuda_driver() -> bool:
    """Whether the driver's library loads. This neither starts CUDA nor imports CuPy."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def _gpu_is_usable() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not has_cuda_driver():
        return False
    try:
        open_backend("cuda")
    except BackendUnavailableError as error:
        message = f"This machine has an NVIDIA driver, but gpukm cannot use a GPU: {error}"
        warnings.warn(message, stacklevel=6)
        return False
    return True


if hasattr(os, "register_at_fork"):
    # CUDA cannot be used in the child of a process that has used it.
    os.register_at_fork(after_in_child=_gpu_is_usable.cache_clear)
