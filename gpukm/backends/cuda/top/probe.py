"""The first-use check of the screen for the best centers, against the host's arithmetic."""

from functools import partial

import numpy as np

from gpukm.backends.cuda.kmeans import tiles
from gpukm.backends.cuda.kmeans.rounded import half_bytes
from gpukm.backends.cuda.rows import DeviceRows
from gpukm.backends.cuda.runtime.probe import passes
from gpukm.backends.cuda.top.lists import Answers, ExactCenters
from gpukm.backends.cuda.top.screen import HalfScreen, Plan

_ROWS, _CENTERS, _TOP = 40, 150, 2
# Rows that stay in shared memory, and rows that do not. Each ends in a short slab.
_WIDTHS = 72, 264
# Nonsense scores must not pass by leaving every center a candidate.
_PLANS = Plan(in_pairs=False, buckets=32, room=32), Plan(in_pairs=True, buckets=32, room=96)
_BUDGET = 2**20


def working_pipeline(block: DeviceRows) -> tiles.Pipeline | None:
    """The fastest pipeline that passes, in the form that this block needs."""
    d = _WIDTHS[not tiles.rows_stay(half_bytes(block.d))]
    for pipeline in tiles.pipelines(block.device):
        if passes(block.device, ("top_keys", pipeline, d), partial(_agrees, block, d, pipeline)):
            return pipeline
    return None


def _agrees(like: DeviceRows, d: int, pipeline: tiles.Pipeline) -> bool:
    """On small whole numbers, which every type of rows holds and the host multiplies exactly."""
    device, rng = like.device, np.random.default_rng(0)
    rows, centers = (rng.integers(0, 100, (count, d)) for count in (_ROWS, _CENTERS))
    costs = np.square(centers).sum(axis=1) - 2 * rows @ centers.T
    expected = costs.argsort(axis=1, kind="stable")[:, :_TOP]

    block = DeviceRows(device, device.upload(rows.astype(like.rows.dtype)), None, 0)
    doubles = centers.astype(np.float64)
    screen = HalfScreen(block, ExactCenters(device, doubles, by_product=False))
    for sizes in _PLANS:
        answers = Answers(*(device.filled((_ROWS, _TOP), each) for each in (np.int32, np.float32)))
        left = screen.answer(block, pipeline, sizes, answers, _BUDGET)
        if left.shape[0] or not np.array_equal(device.download(answers.labels), expected):
            return False
    return True
