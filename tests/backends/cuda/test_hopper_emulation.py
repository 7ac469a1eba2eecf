"""The emulator catches the faults that a pipeline of mbarriers, copies and wgmma can have."""

import numpy as np
import pytest

from tests import oracle
from tests.backends.cuda.runs import Run, force_int8, regions
from tests.backends.emulator.kernels import KernelFault

ROWS = oracle.blobs(40, 150, 4, dtype=np.float32)


@pytest.fixture
def break_pipeline(emulate, alter_source, monkeypatch):
    def run(old, new):
        monkeypatch.setattr("gpukm.backends.cuda.kmeans.probe.passes", lambda *_: True)
        alter_source("hopper_pipeline.cuh", old, new, "half_top2")
        centers = np.random.default_rng(0).normal(size=(400, 150)) + ROWS[np.arange(400) % 40]
        return Run(emulate(), ROWS, centers).wrong_labels()

    return run


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        # A slab is read before it arrives, or overwritten while it is read.
        ("next_centers.await_full();", "", "race with a copy"),
        ("centers.await_empty();", "", "race|too many arrivals"),
        ("await_products<1>();", "", "race"),
        # Someone waits for what never comes.
        ("if (rows_leave) arrive(used_rows);", "", "deadlock"),
        ("full(), SLAB_BYTES);", "full(), SLAB_BYTES + 16);", "deadlock"),
        ("warp < 4}", "false}", "deadlock"),
        ("take_registers<216>", "take_registers<224>", "more registers"),
        ("                fence_async_proxy();", "", "without a proxy fence"),
        ("begin_products();", "", "without a fence"),
    ],
)
def test_a_fault_is_caught(break_pipeline, old, new, complaint):
    with pytest.raises(KernelFault, match=complaint):
        break_pipeline(old, new)


def test_the_swizzle_follows_the_address(break_pipeline):
    assert break_pipeline(" & ~(SLOT_ALIGNMENT - 1u)", " & ~127u") > 0


@pytest.mark.parametrize("is_broken", [False, True])
def test_listed_items_share_their_tile_of_centers(emulate, alter_source, monkeypatch, is_broken):
    force_int8(monkeypatch)
    monkeypatch.setattr("gpukm.backends.cuda.kmeans.probe.passes", lambda *_: True)
    rows = regions(6500, 20, 3)
    if not is_broken:
        assert Run(emulate(), rows, rows[:384]).wrong_labels_over(1) == 0
        return
    alter_source("hopper_pipeline.cuh", "has_centers ? 0 : ", "", "half_top2")
    with pytest.raises(KernelFault, match=r"deadlock|in flight|race"):
        Run(emulate(), rows, rows[:384])
