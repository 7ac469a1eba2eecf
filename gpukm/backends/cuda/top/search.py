"""Choosing between the float16 screen and a full scan, by the shape and the card."""

from typing import Any

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.kmeans.rounded import suits_tensor_cores
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.device import Device
from gpukm.backends.cuda.top import probe
from gpukm.backends.cuda.top.lists import Answers, ExactCenters
from gpukm.backends.cuda.top.screen import HalfScreen, plan
from gpukm.backends.interfaces.top import TopSearch
from gpukm.backends.numerics import groups
from gpukm.runtime import work

_LEAST_BUDGET, _MOST_BUDGET = 2**21, 2**30
# A candidate costs several times what a pair costs in a full scan, whose tiles share their reads.
_CENTERS_PER_ANSWER = 4


class CudaTopSearch(TopSearch):
    def __init__(self, device: Device, centers: Array, by_product: bool) -> None:
        super().__init__(centers, by_product)
        self._exact = ExactCenters(device, centers, by_product)
        self._screens: dict[np.dtype, HalfScreen] = {}

    def best(self, block: Any, top: int, dtype: np.dtype) -> tuple[Array, Array] | None:
        if not block.ranges().are_valid:
            return None
        device = block.device
        answers = Answers(*(device.empty((block.n, top), each) for each in (np.int32, dtype)))
        screen = self._screen_for(block, top)
        pipeline = probe.working_pipeline(block) if screen else None
        budget = groups.screen_budget(block.rows.nbytes, device.free_bytes(), block.screen_limit)
        budget = min(max(budget, _LEAST_BUDGET), _MOST_BUDGET)
        left = None
        if screen and pipeline is not None:
            left = screen.answer(block, pipeline, plan(self.k, self.d, top), answers, budget)
        self._exact.scan_in_full(block, left, answers, budget)
        work.count(block.n * self.k)
        return answers.labels, answers.values

    def _screen_for(self, block: DeviceRows, top: int) -> HalfScreen | None:
        if self.k <= _CENTERS_PER_ANSWER * top or not suits_tensor_cores(block):
            return None
        wide = sources.wide_type(block.rows.dtype)
        if wide not in self._screens:
            self._screens[wide] = HalfScreen(block, self._exact)
        return self._screens[wide] if self._screens[wide].is_usable else None
