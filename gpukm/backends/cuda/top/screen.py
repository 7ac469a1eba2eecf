"""The centers in float16, and the pass on tensor cores that lists each row's candidates."""

import math
from typing import NamedTuple

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.kmeans import rounded
from gpukm.backends.cuda.kmeans.tiles import Pipeline, TileKernel
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import LaunchConfig
from gpukm.backends.cuda.top.lists import BYTES_PER_CANDIDATE, Answers, Candidates, ExactCenters
from gpukm.runtime.chunks import round_up, slices

_SAMPLE_CENTERS = 256
_CENTERS_PER_KEY = 16  # with keys in pairs
_BUCKETS_PER_ANSWER = 16
_LEAST_ROOM, _MOST_ROOM = 256, 4096


class Plan(NamedTuple):
    in_pairs: bool
    buckets: int
    room: int  # for one row's candidates


def plan(k: int, d: int, top: int) -> Plan:
    """Pairs of keys save writing and reading 8 k bytes a row. But about 16 top^2 / k times, two of
    the best centers are behind one pair, and then 32 centers of 8 d bytes are measured."""
    buckets = min(round_up(_BUCKETS_PER_ANSWER * top, 32), _MOST_ROOM)
    return Plan(k > top * math.sqrt(512 * d), buckets, max(buckets, _LEAST_ROOM))


class _Unshifted(DeviceRows):
    """Shifting would change the order of products. Rows and centers may differ in scale, though."""

    is_shifted = False


class HalfScreen:
    """For rows that are normalized in the same type as those of `like`."""

    def __init__(self, like: DeviceRows, exact: ExactCenters) -> None:
        device, k, self._exact = like.device, exact.k, exact
        self._kind = _Unshifted if exact.by_product else DeviceRows
        wide = np.finfo(sources.wide_type(like.rows.dtype))
        numbers = np.arange(0, k, 1 + k // _SAMPLE_CENTERS)
        sample = DeviceRows(device, exact.doubles, None, 0).take(numbers)
        sample = sample.clip(wide.min, wide.max).astype(wide.dtype)
        typed = DeviceRows(device, like.rows[:0], None, 0)
        self._normalization = self._kind(device, device.upload(sample), None, 0).normalization
        typed.normalization = self._normalization

        # Neighbors often stand side by side, and would then share their pairs of keys.
        self._order = device.upload(np.random.default_rng(0).permutation(k).astype(np.int32))
        copies = rounded.RoundedCenters(typed, k, tracks=False)
        copies.load(exact.doubles, None, order=self._order)
        self._half, self._padded_k = copies.half, copies.padded_k
        if exact.by_product:
            starts = device.download(copies.half["half_starts"])
            is_padding = starts.argsort().argsort() >= k  # whose starts are the highest
            self._half["half_starts"] = device.upload(starts * is_padding)
        self._dense = device.upload(np.ones((1, 2), np.uint64))
        _, lengths, residuals, overshoots = device.download(copies.roundings).T
        self._longest, self._residual = float(lengths.max()), float(residuals.max())
        # A clamped center's product has no bound in either direction.
        self.is_usable = not (exact.by_product and overshoots.any())

    def answer(
        self, block: DeviceRows, pipeline: Pipeline, sizes: Plan, answers: Answers, budget: int
    ) -> Array:
        """Answer the rows that the screen serves, and return the numbers of the others."""
        device, normalization = block.device, self._normalization
        if self._exact.by_product:
            normalization = self._kind(device, block.rows, None, 0).normalization
        left = {
            "full_scans": device.empty(block.n, np.uint32),
            "full_scan_count": device.filled(1, np.uint32),
        }
        for part in slices(block.n, self._rows_at_once(block, sizes, budget)):
            own = DeviceRows(device, block.rows[part], None, part.start)
            own.normalization = normalization
            self._exact.rank(
                own, self.candidates(own, pipeline, sizes, answers.top, left), answers.part(part)
            )
        return left["full_scans"][: int(device.download(left["full_scan_count"])[0])]

    def _row_keys(self, sizes: Plan) -> int:
        return self._padded_k // _CENTERS_PER_KEY if sizes.in_pairs else self._padded_k

    def _rows_at_once(self, block: DeviceRows, sizes: Plan, budget: int) -> int:
        """If possible, as many tiles of rows for each multiprocessor."""
        lists = 4 * self._row_keys(sizes) + 8 + BYTES_PER_CANDIDATE * sizes.room
        rows = budget // (rounded.half_copy_bytes(1, block.d) + lists)
        tile = sources.constant("TILE_ROWS")
        step = next((s for s in (tile * block.device.multiprocessors, tile) if s <= rows), 1)
        return rows // step * step

    def candidates(
        self, block: DeviceRows, pipeline: Pipeline, sizes: Plan, top: int, left: dict[str, Array]
    ) -> Candidates:
        device, row_keys = block.device, self._row_keys(sizes)
        rows = rounded.RoundedRows(block, 0).half
        keys = {
            "keys": device.empty((block.n, row_keys), np.int32),
            "row_keys": row_keys,
            "in_pairs": sizes.in_pairs,
            "row_roundings": rows["row_roundings"],
            "by_product": self._exact.by_product,
            "longest": self._longest,
        }
        TileKernel(device, "top_keys", pipeline, rounded.half_bytes(block.d))(
            block,
            half_rows=rows["half_rows"],
            **self._half,
            padded_k=self._padded_k,
            group_size=sources.constant("TILE_CENTERS"),
            size=self._dense,
            **keys,
        )
        listed = Candidates(device, block.n, sizes.room)
        shared_bytes = 4 * sizes.room * sources.constant("CANDIDATE_THREADS") // 32
        device.kernel("top_candidates")(
            LaunchConfig(threads=32 * block.n, shared_bytes=shared_bytes),
            **keys,
            n=block.n,
            d=block.d,
            k=self._exact.k,
            top=top,
            worst_residual=self._residual,
            order=self._order,
            buckets=sizes.buckets,
            room=sizes.room,
            spans=listed.spans,
            **listed.pairs,
            first_row=block.offset,
            **left,
        )
        return listed
