"""`Summaries` on the device."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpukm.backends.base import Array, Ranges, is_on_device
from gpukm.backends.cuda.kmeans.sums import DeviceSums
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device, LaunchConfig
from gpukm.backends.cuda.scans import find_ranges, hash_rows
from gpukm.backends.cuda.stored import CudaStored, scale_to_sphere, uploaded_once
from gpukm.backends.interfaces.stored import Kept
from gpukm.backends.interfaces.summaries import Between, Summaries, Take
from gpukm.backends.numerics.limbs import LimbLayout
from gpukm.backends.numerics.samples import SPREAD_CLIP
from gpukm.runtime.chunks import divide_up

_FLOAT64 = np.dtype(np.float64)


class CudaSummaries(Summaries):
    def __init__(self, device: Device) -> None:
        self._device = device

    def _converted(self, points: Array, through: np.dtype, dtype: np.dtype, zero: float) -> Array:
        device = self._device
        if is_on_device(points) and (points := device.wrap(points)).data.device_id != device.number:
            points = device.download(points)
        values = device.adopt(points)
        converted, count = device.empty(values.shape, dtype), math.prod(values.shape)
        macros = sources.row_macros(values.dtype) | {"OUTPUT_TYPE": sources.c_type(dtype)}
        device.kernel("convert_values", **macros)(
            LaunchConfig(threads=count),
            values=values,
            count=count,
            round_to_float=through.itemsize == 4,
            zero=zero,
            converted=converted,
        )
        return converted

    def rounded(self, points: Array, dtype: np.dtype, spherical: bool) -> CudaStored:
        device = self._device
        if not spherical:
            return CudaStored(device, self._converted(points, dtype, _FLOAT64, zero=0.0))
        centers = device.empty(points.shape, np.float64)
        wide = self._converted(points, _FLOAT64, _FLOAT64, zero=0.0)
        scale_to_sphere(device, wide, dtype, centers, zero=0.0, fallback=1.0)
        return CudaStored(device, centers, is_on_sphere=dtype == _FLOAT64)

    def directions(self, points: Array) -> CudaStored | None:
        device, wide = self._device, self._converted(points, _FLOAT64, _FLOAT64, zero=0.0)
        centers, zeros = device.empty(points.shape, np.float64), device.filled(1, np.uint32)
        scale_to_sphere(device, wide, _FLOAT64, centers, zeros=zeros)
        return None if device.download(zeros)[0] else CudaStored(device, centers, is_on_sphere=True)

    def narrowed(self, centers: Kept, dtype: np.dtype) -> Array:
        return self._converted(centers, dtype, dtype, zero=-0.0)

    def ranges(self, blocks: Iterable[Any]) -> Ranges:
        return find_ranges(self._device, (block.rows for block in blocks))

    def sums(self, parts: Iterable[tuple[Any, Array]], k: int, layout: LimbLayout) -> CudaStored:
        sums = DeviceSums(self._device, k, layout)
        for block, labels in parts:
            sums.add(block, labels)
        return CudaStored(self._device, sums.cells)

    def sizes(self, labels: Iterable[Array], k: int) -> np.ndarray:
        device, counts = self._device, self._device.filled(k, np.int64)
        for part in labels:
            grid = LaunchConfig(threads=part.shape[0], per_multiprocessor=4)
            device.kernel("count_labels")(grid, labels=part, n=part.shape[0], k=k, counts=counts)
        return device.download(counts)

    def _sum_lines(self, values: Array, totals: Array) -> None:
        lines, length = values.shape
        self._device.kernel("sum_lines")(
            LaunchConfig(threads=lines), values=values, lines=lines, length=length, totals=totals
        )

    def spreads(self, take: Take, rows: np.ndarray, block: Any) -> np.ndarray:
        if block is None:
            return super().spreads(take, rows, block)
        device, (samples, count) = self._device, rows.shape
        squares, totals = (
            device.empty(shape, np.float64) for shape in ((samples, block.d), samples)
        )
        block.kernel("column_spreads")(
            LaunchConfig(threads=samples * block.d),
            rows=block.rows,
            d=block.d,
            numbers=device.upload(rows.astype(np.int64, copy=False)),
            samples=samples,
            count=count,
            clip=SPREAD_CLIP,
            squares=squares,
        )
        self._sum_lines(squares, totals)
        return device.download(totals) / (count * block.d)

    def hashes(self, take: Take, rows: np.ndarray, width: int, block: Any) -> np.ndarray:
        if block is None or not len(rows):
            return super().hashes(take, rows, width, block)
        return hash_rows(self._device, block.rows, rows)

    def _of_sums(self, sums: Kept, layout: LimbLayout) -> dict[str, Any]:
        problems = len(np.atleast_2d(layout.scales))
        return {
            "sums": self._device.adopt(sums),
            "scales": uploaded_once(self._device, layout.scales),
            "problems": problems,
            "k": math.prod(sums.shape[:-2]) // problems,
            "bits": layout.bits,
            "limbs": layout.limbs,
        }

    def error_totals(self, sums: Kept, layout: LimbLayout) -> np.ndarray:
        device, named = self._device, self._of_sums(sums, layout)
        totals = device.empty((named["problems"], named["k"] + 1), np.float64)
        device.kernel("total_errors")(
            LaunchConfig(blocks=named["problems"]), **named, totals=totals
        )
        return device.download(totals)

    def between(self, centers: Kept, sums: Kept, layout: LimbLayout) -> Between:
        device, named = self._device, self._of_sums(sums, layout)
        problems, k, d = named["problems"], named["k"], centers.shape[-1]
        answers = device.empty(problems * (2 + k), np.float64)  # in one array, for one download
        means = {
            "centers": device.adopt(centers),
            "offsets": device.empty(centers.shape, np.float64),
            "weights": answers[2 * problems :],
            "origins": device.filled(problems, np.uint32, 0xFF),
            "problems": problems,
            "k": k,
            "d": d,
        }
        common, gains = (device.empty(s, np.float64) for s in ((problems, d), (2 * problems, k)))
        device.kernel("mean_offsets")(LaunchConfig(threads=problems * k * d), **named | means)
        totals = device.empty(problems, np.float64)
        self._sum_lines(means["weights"].reshape(problems, k), totals)
        grid = LaunchConfig(blocks=problems * divide_up(d, sources.constant("MEAN_COLUMNS")))
        device.kernel("common_mean")(grid, **means, totals=totals, common=common)
        device.kernel("cluster_gains")(
            LaunchConfig(threads=problems * k), **means, common=common, gains=gains
        )
        self._sum_lines(gains, answers[: 2 * problems])
        found = device.download(answers)
        by_centers, by_means = found[: 2 * problems].reshape(2, problems)
        return Between(by_centers, by_means, found[2 * problems :].reshape(problems, k))
