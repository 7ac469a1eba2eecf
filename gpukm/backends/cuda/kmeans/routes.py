"""Choosing how to find the nearest centers, by the shape, the card and the memory that is left."""

from gpukm.backends.cuda.kmeans import fused, probe, small, tensor
from gpukm.backends.cuda.kmeans.plain import PlainSearch
from gpukm.backends.cuda.kmeans.rounded import RoundedRows, suits_tensor_cores
from gpukm.backends.cuda.kmeans.search import Search
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.numerics import groups

# Below this, a dense pass takes less time than grouping the centers and listing the rows.
FEWEST_PRODUCTS_FOR_BOUNDS = 2**33


class Routes:
    """Opens searches on one block, and keeps the rounded rows that they share.

    It does not keep the block, so that a block which holds it is freed at once.
    """

    def __init__(self, budget: int | None = None) -> None:
        """`budget` is the bytes for copies and bounds; by default what the block is allowed."""
        self._budget = budget
        self.rounded: RoundedRows | None = None

    def open(self, block: DeviceRows, k: int, tracks: bool) -> Search:
        if fused.suits(k, block.d):
            return fused.FusedSearch(block, k, tracks)
        if self.can_screen(block):
            if small.suits(block, k) and probe.small_kernel_agrees(block):
                return small.SmallSearch(block, k, tracks, self._round(block, with_int8=False))
            if search := self.open_tensor(block, k, tracks):
                return search
        return PlainSearch(block, k, tracks)

    def open_tensor(self, block: DeviceRows, k: int, tracks: bool) -> tensor.TensorSearch | None:
        """The tensor route, unless its kernels fail their probe."""
        has_copy = self.rounded is not None and bool(self.rounded.int8)
        with_int8 = tensor.int8_pays(block, k, self._spare_bytes(block), has_copy)
        pipeline = probe.working_pipeline(block, with_int8)
        if pipeline is None:
            return None
        rows = self._round(block, with_int8)
        tracks = tracks and block.n * k * block.d >= FEWEST_PRODUCTS_FOR_BOUNDS
        return tensor.TensorSearch(block, k, tracks, rows, pipeline, with_int8)

    def can_screen(self, block: DeviceRows) -> bool:
        """Whether tensor cores suit the block, and its float16 copy fits."""
        return suits_tensor_cores(block) and self._spare_bytes(block) >= 0

    def _spare_bytes(self, block: DeviceRows) -> int:
        """What the budget leaves beyond the float16 screen; negative if that does not fit."""
        if self.rounded is not None:
            return self.rounded.spare_bytes
        budget = self._budget
        if budget is None:
            free = block.device.free_bytes()
            budget = groups.screen_budget(block.rows.nbytes, free, block.screen_limit)
        return budget - tensor.screen_bytes(block.n, block.d, block.problems)

    def _round(self, block: DeviceRows, with_int8: bool) -> RoundedRows:
        if self.rounded is None:
            self.rounded = RoundedRows(block, self._spare_bytes(block), with_int8)
        elif with_int8 and not self.rounded.int8:
            self.rounded.add_int8(block)
        return self.rounded

    def free(self, block: DeviceRows, screen: bool) -> bool:
        """`Block.free_caches`."""
        rounded = self.rounded
        if screen:
            could_screen = suits_tensor_cores(block) and self._budget != 0
            self._budget, self.rounded = 0, None
            return could_screen
        if rounded is None or not (rounded.spare_bytes or rounded.int8):
            return False
        rounded.spare_bytes, rounded.int8 = 0, {}
        return True
