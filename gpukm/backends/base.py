"""What every backend offers: a few primitives on one block of rows.

"Distance" always means the defining distance: the float64 sum of squared differences, in column
order, without fused multiply-add. Every primitive has one right answer, so all backends give the
same bytes. Arguments and results typed `np.ndarray` are on the host; those typed `Array` are where
the backend computes. Centers are passed as C-ordered float64 of shape (k, d). A device also takes
them as its own array or as a `StoredArray`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gpukm.backends.numerics import samples
from gpukm.backends.numerics.limbs import LimbLayout, has_weight
from gpukm.runtime.host_memory import free_host_bytes

if TYPE_CHECKING:
    from gpukm.backends.interfaces.batched import BatchedBlock
    from gpukm.backends.interfaces.distance_sums import DistanceSums
    from gpukm.backends.interfaces.metrics import Metric, PairwiseDistance
    from gpukm.backends.interfaces.mixture import Components, MixtureOps
    from gpukm.backends.interfaces.points import MovingPoints
    from gpukm.backends.interfaces.prefetch import Prefetcher
    from gpukm.backends.interfaces.seeding import SeedingOps
    from gpukm.backends.interfaces.streaming import StreamingPass
    from gpukm.backends.interfaces.summaries import Summaries
    from gpukm.backends.interfaces.top import TopSearch

Array: TypeAlias = Any

# The element types that backends read in place. Kernels know a type by its position here.
ROW_TYPES = (
    "float64", "float32", "float16", "bfloat16",
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
)  # fmt: skip

# Squares of larger values, summed over columns and rows, could overflow float64.
LARGEST_VALUE = 1e140

# The stopping test counts the centers' movement in integers, whose sum has no order. A coordinate
# that moves by `step` counts min(rint((step * shift_scale)^2), 2 * SHIFT_LIMIT), and a run has
# converged when all coordinates together count no more than SHIFT_LIMIT.
SHIFT_LIMIT = 2**30


@cache
def type_name(dtype: np.dtype) -> str:
    """`dtype.name`, which NumPy takes microseconds to spell out each time."""
    return dtype.name


def is_on_device(array: Array) -> bool:
    """Whether this array lives in CUDA memory, going by its DLPack device type."""
    try:
        return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (2, 13)
    except (BufferError, TypeError):  # JAX's array on several devices, or Arrow's of lists
        return False


class BackendUnavailableError(RuntimeError):
    """The backend that was asked for cannot run on this machine."""


class DeviceMemoryError(MemoryError):
    """A GPU has no room for an allocation."""


class Ranges(NamedTuple):
    """Per column, as float64. A column with a NaN has a `low` or `high` that is not finite."""

    low: np.ndarray
    high: np.ndarray
    finest: np.ndarray  # the smallest magnitude above zero; infinity if there is none

    @property
    def magnitudes(self) -> np.ndarray:
        return np.maximum(np.abs(self.low), np.abs(self.high))

    @property
    def are_valid(self) -> bool:
        """Whether every value is finite and within LARGEST_VALUE."""
        return bool(self.magnitudes.max() <= LARGEST_VALUE)


class Pairs(NamedTuple):
    """Pairs of a center and a row, sorted by center and then by row."""

    centers: np.ndarray
    rows: np.ndarray
    distances: np.ndarray


class Status(NamedTuple):
    """Where a run of Lloyd's algorithm stands."""

    iterations: int  # updates that took effect
    converged: bool  # the last of them stayed within SHIFT_LIMIT
    empty: int  # clusters whose sums hold no weight now


class CenterState(ABC):
    """The centers of one run, and the exact sums of the rows now assigned to each."""

    spherical = False  # whether updates keep the centers at unit length

    @abstractmethod
    def update(self, force: bool = False) -> None:
        """Move every center that has weight to its mean, rounded to the centers' type.

        Unless forced, this does nothing once the run has converged or while a cluster is empty,
        so that a device can queue iterations without the host looking at each.
        """

    @abstractmethod
    def move_to(self, centers: Array) -> None:
        """Put the centers here, for a run whose updates are made elsewhere."""

    @abstractmethod
    def replace_sums(self, sums: Array) -> None:
        """Take sums that were added up elsewhere."""

    @abstractmethod
    def move_rows(self, block: Any, former: Array, clusters: Array) -> None:
        """Move a block's rows, which no assigner tracks, between the sums."""

    @abstractmethod
    def status(self) -> Status:
        """Wait for queued work and report on it."""

    @abstractmethod
    def centers(self) -> np.ndarray:
        """A float64 copy of the centers."""

    @abstractmethod
    def sums(self) -> np.ndarray:
        """The int64 sums, of shape (k, limbs, d + 1); the last column is the weight."""

    def kept_centers(self) -> Any:
        """`centers`, which a device keeps as a `StoredArray` without waiting."""
        return self.centers()

    def kept_sums(self) -> Any:
        """The same for `sums`. It is valid until they change."""
        return self.sums()

    def first_status(self) -> Status:
        """`status`, or a guess if nothing was updated yet and `repeat` can find out by itself."""
        return self.status()

    def fingerprint(self) -> int:
        """A hash of the centers' bytes."""
        return samples.fingerprint(self.centers())

    def are_empty(self) -> np.ndarray:
        """Which clusters hold no weight. Nothing may have changed since the last `status`."""
        return ~has_weight(self.sums())

    def burst(self, n_rows: int, at_most: int) -> int:
        """How many iterations over so many rows are worth queuing before a look at `status`."""
        return 1

    def repeat(self, iteration: Callable[[], None], at_most: int) -> None:
        """Run `iteration` as often as is worth doing before the next look at `status`."""
        iteration()


class Assigner(ABC):
    """Keeps one block's labels, and its share of the sums, in step with moving centers."""

    @abstractmethod
    def reassign(self) -> None:
        """Label each row with its nearest center; move the rows that changed between sums."""

    @abstractmethod
    def relabel(self, rows: np.ndarray, clusters: np.ndarray) -> None:
        """Put these distinct rows into these clusters, sums included, until the next `reassign`."""

    @abstractmethod
    def labels(self) -> Array:
        """The current int32 labels."""

    def labels_proved_by(self, margin: float) -> np.ndarray | None:
        """The labels that bounds prove with room to spare, and -1 for the other rows.

        Every other center is then more than `margin` farther away, in Euclidean distance. None if
        no bounds are kept on the host.
        """
        return None


class Block(ABC):
    """Consecutive rows of a data set, C-ordered, of a type in ROW_TYPES, and never written to.

    `weights` are float64 in [0, 1] or None; `offset` is the first row's number in the data set.
    Row numbers in arguments and results count from the block's own first row. A block has at
    least one row, and only `take`, `ranges` and `checked_nearest` accept invalid values.
    """

    has_unit_rows = False  # a caller who knows it spares a screen the sampling of the rows
    # The windows of one pass with the same centers may share this, for `nearest` to reuse buffers.
    workspace: dict[int, Any] | None = None

    def __init__(self, rows: Array, weights: Array | None, offset: int) -> None:
        self.rows = rows
        self.weights = weights
        self.offset = offset
        self.screen_limit: int | None = None  # bytes, if the user's limit leaves only so many

    def crowds_out_screen(self, k: int) -> bool:
        """Whether passes with k centers would be faster with a screen kept in place of the rows."""
        return False

    def free_caches(self, screen: bool) -> bool:
        """Do without bounds from now on, or without the screen too. False if that frees nothing."""
        return False

    @abstractmethod
    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows, in their own type."""

    @abstractmethod
    def ranges(self) -> Ranges:
        """The extremes of each column."""

    @abstractmethod
    def nearest(self, centers: np.ndarray) -> Array:
        """The int32 index of each row's nearest center, the lowest on a tie."""

    def checked_nearest(self, centers: np.ndarray) -> Array | None:
        """`nearest` for rows not yet checked, or None unless all their values are valid."""
        return self.nearest(centers) if self.ranges().are_valid else None

    @abstractmethod
    def squared_distances(self, centers: np.ndarray, labels: Array) -> "Block":
        """Each row's distance to its own center, as a float64 column with the same weights."""

    @abstractmethod
    def sqrt(self, dtype: np.dtype) -> Array:
        """For a block of errors: their square roots, rounded to `dtype`, of shape (n,)."""

    @abstractmethod
    def normalized(self, squares: "Block", dtype: np.dtype) -> Array:
        """Each row over the root of its value in a block of errors, rounded to `dtype`."""

    @abstractmethod
    def top_k(self, count: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        """For a block of errors: up to `count` rows of highest positive priority, and theirs.

        Highest first, and the lowest row on a tie. Without a seed, the priority is the error, or
        zero for a row without weight. With one it is (error * weight) / `draws.uniform`.
        """

    @abstractmethod
    def euclidean(self, centers: np.ndarray, dtype: np.dtype) -> Array:
        """The square root of every row's distance to every center, rounded to `dtype`: (n, k)."""

    @abstractmethod
    def within(self, centers: np.ndarray, limits: np.ndarray) -> Pairs:
        """Every pair whose distance is strictly below the row's limit, which may be infinite."""

    @abstractmethod
    def sums(self, labels: Array, k: int, layout: LimbLayout) -> np.ndarray:
        """Each cluster's exact weighted sums, shaped as `CenterState.sums`."""

    @abstractmethod
    def track(self, state: Any) -> Assigner:
        """An assigner for this backend's `CenterState`. No row is in the sums until `reassign`."""


class Backend(ABC):
    """Makes blocks, state and each feature's operations in one kind of memory."""

    name: str
    computes_on_host = True

    @abstractmethod
    def block(self, rows: Array, weights: np.ndarray | None = None, offset: int = 0) -> Block:
        """Wrap rows, copying them only if they are not yet where this backend computes."""

    @abstractmethod
    def center_state(
        self, centers: Array, dtype: np.dtype, layout: LimbLayout, shift_scale: float
    ) -> CenterState:
        """Start a run with empty sums. `centers` hold values of `dtype`; see SHIFT_LIMIT."""

    def streaming_pass(
        self, sample: Block, n_rows: int, k: int, layout: LimbLayout, budget: int
    ) -> "StreamingPass":
        """For a stream of rows like `sample`, keeping at most `budget` bytes between passes."""
        raise NotImplementedError  # a device's prefetcher makes its own

    @abstractmethod
    def prefetcher(self, shape: tuple[int, int], dtype: np.dtype) -> "Prefetcher":
        """For bringing host rows here in windows of this shape."""

    @abstractmethod
    def seeding(self, block: Block, rng: np.random.Generator) -> "SeedingOps":
        """For choosing centers among the block's rows, with draws from `rng`."""

    @abstractmethod
    def summaries(self, values: int = 0) -> "Summaries":
        """For the steps around a run. `values` is the size of the centers, if that matters."""

    @abstractmethod
    def moving_points(self, points: np.ndarray) -> "MovingPoints":
        """For moving many points, of shape (m, d), without sending them to the host."""

    @abstractmethod
    def batched(self, block: Block, count: int) -> "BatchedBlock":
        """The block's rows as `count` problems of equal size."""

    @abstractmethod
    def top_search(self, centers: Array, by_product: bool) -> "TopSearch":
        """For finding the best of these centers for the rows of this backend's blocks."""

    @abstractmethod
    def pairwise(self, metric: "Metric", targets: np.ndarray) -> "PairwiseDistance":
        """For measuring the rows of this backend's blocks against `targets`, of shape (m, d)."""

    @abstractmethod
    def mixture(self, components: "Components") -> "MixtureOps":
        """For evaluating these components on the rows of this backend's blocks."""

    @abstractmethod
    def distance_sums(self, metric: "Metric", rows: Array, n_slots: int) -> "DistanceSums":
        """Empty sums for these rows, which are where the backend computes."""

    def is_ready(self, operation: str) -> bool:
        """Whether "batched", "pairwise", "sparse" or "top" work would start without compiling."""
        return True

    def free_bytes(self) -> int:
        """The memory still free where this backend computes."""
        return free_host_bytes()

    def release_memory(self) -> None:  # noqa: B027
        """Give up memory that is only pooled for later use."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """An array of this backend whose values are not set."""
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return np.zeros(shape, dtype)

    def copy_into(self, target: Array, array: Array) -> None:
        """Both are C-ordered arrays of this backend, of one shape and type."""
        target[...] = array

    def to_host(self, array: Array) -> np.ndarray:
        """An array of this backend as a NumPy array."""
        return array

    def from_host(self, array: np.ndarray) -> Array:
        """A NumPy array as an array of this backend."""
        return array
