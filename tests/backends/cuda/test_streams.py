"""Rows that do not fit a device: what travels, when the host waits, and the same bytes."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest

import gpukm
from gpukm.backends.cuda import block
from gpukm.backends.cuda.kmeans.tensor import screen_bytes
from gpukm.backends.cuda.streaming.compact import compact_bytes, int8_row_bytes
from gpukm.backends.cuda.streaming.pinned import Pinned, pinned_in_place
from gpukm.backends.numpy import NumpyBackend
from gpukm.data.placement import place
from gpukm.data.shards import streamed
from gpukm.data.shards.base import ResidentShard
from gpukm.data.shards.spill import SpilledColumn
from tests import oracle
from tests.backends.cuda.runs import regions
from tests.backends.emulator.machine import HOPPER, TURING
from tests.backends.emulator.streams import Stream, StreamFault
from tests.data.test_streaming import Lazy
from tests.data.test_streaming import streamed as stream_of
from tests.kmeans.test_hard_cases import assert_same_bytes

NARROW = oracle.blobs(9001, 3, 6, dtype=np.float32, spread=1)
WIDE = regions(6200, 64, 5, dtype=np.float64)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 9001) / 3
SCREEN_AND_LABELS = screen_bytes(2048, 64) + 4 * len(WIDE)
SPARES = {
    "nothing": (0, 0),
    "labels": (SCREEN_AND_LABELS, 0),
    "part of the copy": (SCREEN_AND_LABELS + compact_bytes(4500, 64), 4096),
    "the copy": (SCREEN_AND_LABELS + compact_bytes(len(WIDE), 64), len(WIDE)),
}
MANY = regions(12_500, 96, 12)
ROOM_FOR_INT8 = 2 * screen_bytes(2048, 96) + (4 + int8_row_bytes(96)) * len(MANY)


def stream_with(backend, rows, spare, weights=None):
    """In windows of 2048 rows."""
    data = stream_of(backend, rows, 0, weights)
    data.shards[0].spare = spare
    return data


def fit(rows, k=6, **options):
    start = (WIDE if rows.shape[1] == 64 else NARROW)[:k]
    return gpukm.kmeans(rows, k, init=start, max_iter=4, tol=0, **options)


@pytest.mark.parametrize("kept", SPARES)
def test_whatever_is_kept_the_bytes_are_the_same(cuda, kept):
    spare, screened = SPARES[kept]
    data, seen = stream_with(cuda, WIDE, spare, WEIGHTS[: len(WIDE)]), []
    result = fit(data, 12, callback=lambda _: seen.append(data.shards[0]._streaming_pass))
    assert_same_bytes(result, fit(WIDE, 12, sample_weight=WEIGHTS[: len(WIDE)], backend="numpy"))
    assert seen[-1].screened_rows == screened


def test_the_copy_copes_with_ties_outliers_and_centers_that_jump(cuda):
    rng = np.random.default_rng(1)
    rows = rng.integers(0, 2, (4200, 20)).astype(np.float32)
    rows[[7, 4100]] *= 1e12
    data = stream_with(cuda, rows, 10**7)
    for centers in (rows[rng.choice(4200, 9)].astype(np.float64) for _ in range(4)):
        labels = oracle.labels(rows, centers)
        sums = data.shards[0].assign_and_sum(centers, data.layout)
        np.testing.assert_array_equal(data.labels(centers), labels)
        expected = cuda.block(rows).sums(cuda.from_host(labels.astype(np.int32)), 9, data.layout)
        np.testing.assert_array_equal(sums, expected)
    assert data.shards[0]._streaming_pass.screened_rows == len(rows)


def traffic_of_passes(machine, data, k):
    """For each pass after the second: bytes up, bytes down, and downloads that the host awaited."""
    counts = []

    def count(_):
        counts.append([machine.uploaded_bytes, machine.downloaded_bytes, machine.synchronisations])

    fit(data, k, callback=count)
    return np.diff(counts[1:], axis=0)


def test_a_pass_sends_the_rows_once_and_downloads_only_the_status(emulate):
    backend = emulate()
    data = stream_with(backend, NARROW, 4 * len(NARROW))
    traffic = traffic_of_passes(backend.device.cupy, data, 6)
    assert traffic.tolist() == [[NARROW.nbytes, 24, 1]] * 3


def test_kept_windows_do_not_travel_again(emulate):
    backend = emulate()
    traffic = traffic_of_passes(backend.device.cupy, stream_with(backend, NARROW, 10**6), 6)
    assert traffic[:, 0].tolist() == [0] * 3


def test_with_the_compact_copy_a_pass_moves_a_small_share_of_the_bytes(emulate):
    backend = emulate()
    spare = SPARES["the copy"][0]
    assert spare < 0.7 * WIDE.nbytes
    traffic = traffic_of_passes(backend.device.cupy, stream_with(backend, WIDE, spare), 12)
    shares = traffic[:, :2].sum(axis=1) / WIDE.nbytes
    fits = (
        gpukm.kmeans(WIDE, 12, init=WIDE[:12], max_iter=n, backend="numpy") for n in range(1, 5)
    )
    moved = (np.diff([each.labels for each in fits], axis=0) != 0).mean(axis=1)
    assert (moved < shares).all()
    assert (shares < 0.2).all()


def test_the_copy_is_int8_where_that_lets_more_rows_stay(emulate):
    backend, rows = emulate(), MANY.copy()
    rows[[70, 12_400]] *= 1e12
    rows[100:150] = (rows[0] + rows[1]) / 2
    machine, data = backend.device.cupy, stream_with(backend, rows, ROOM_FOR_INT8)
    shares, rng = [], np.random.default_rng(0)
    # Centers that move a little, and then ones that int8 cannot tell apart.
    near = rows[:12].astype(np.float64)
    for centers in (near, near + 1e-7 * rng.normal(size=near.shape), near[0] + 1e-3 * near):
        before = machine.uploaded_bytes
        sums = data.shards[0].assign_and_sum(centers, data.layout)
        shares.append((machine.uploaded_bytes - before) / rows.nbytes)
        labels = oracle.labels(rows, centers).astype(np.int32)
        np.testing.assert_array_equal(
            sums, NumpyBackend().block(rows).sums(labels, 12, data.layout)
        )
    assert machine.launches["narrow_rows"] == 7
    assert shares[1] < 0.02 < 1 < shares[2] < 1.01


@pytest.mark.parametrize("kind", ["array", "read-only", "refused", "mapped"])
def test_rows_in_memory_are_pinned_in_place_during_a_fit(emulate, tmp_path, kind):
    machine, rows, seen = emulate().device.cupy, np.tile(NARROW, (3, 1)), []
    expected = fit(rows, backend="numpy")
    rows.flags.writeable, machine.refuses_to_register = kind != "read-only", kind == "refused"
    if kind == "mapped":
        np.save(tmp_path / "x.npy", rows)
        rows = np.asarray(np.load(tmp_path / "x.npy", mmap_mode="r"))

    def look(_):
        seen.append((list(machine.registered), len(machine.pinned)))

    assert_same_bytes(fit(rows, devices=[0, 1], memory_limit=4_500_000, callback=look), expected)
    is_pinned = kind in ("array", "read-only")
    assert seen[-1] == (([rows.ctypes.data], 1) if is_pinned else ([], 4))
    assert not machine.registered


@pytest.mark.parametrize(("count", "is_pinned"), [(6000, True), (3000, False)])
def test_pinning_a_slice_leaves_the_whole_array_usable(emulate, count, is_pinned):
    device, whole = emulate().device, NARROW.copy()
    pinned = pinned_in_place(device, whole[:count])
    assert (pinned is not None) == is_pinned
    assert np.array_equal(device.download(device.upload(whole)), whole)


def test_rows_are_unpinned_after_an_error(emulate):
    machine, rows = emulate().device.cupy, np.tile(NARROW, (3, 1))
    with pytest.raises(ZeroDivisionError):
        fit(rows, backend="cuda", memory_limit=4_500_000, callback=lambda p: 1 / (2 - p.iteration))
    gc.collect()
    assert machine.uploaded_bytes > 3 * rows.nbytes
    assert not machine.registered


def test_passes_share_their_threads(cuda, monkeypatch):
    data, started = stream_with(cuda, NARROW, 0), []
    data.check_values()
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda own: (started.append(own), start(own)))
    fit(data)
    assert not started


def test_rows_that_leave_no_room_for_their_copy_give_way_to_it(emulate, monkeypatch):
    monkeypatch.setattr(block, "_FEWEST_CENTERS_FOR_COMPACT", 6)
    machine, rows = emulate().device.cupy, np.tile(WIDE, (4, 1))
    data = place(rows, k=6, passes=9, backend="cuda", memory_limit=rows.nbytes + 9_000_000)
    assert isinstance(data.shards[0].for_k(5), ResidentShard)
    assert_same_bytes(fit(data), fit(rows, backend="numpy"))
    assert machine.launches["list_moved"] == 4
    assert machine.launches["plain_nearest"] == 0


@pytest.mark.parametrize("card", [HOPPER, TURING])
@pytest.mark.parametrize("limit", [7_000_000, 8_500_000])
def test_a_limit_is_kept_on_the_device(emulate, card, limit):
    machine, rows = emulate(card).device.cupy, regions(9000, 64, 5, dtype=np.float64)
    data = place(rows, k=6, passes=1, backend="cuda", memory_limit=limit)
    assert not isinstance(data.shards[0], ResidentShard)
    assert_same_bytes(fit(data), fit(rows, backend="numpy"))
    assert machine.peak_bytes < limit - 4 * 2**20 + 2**18  # with little of the workspace


def test_columns_and_pinned_windows_follow_the_hosts_memory(emulate, monkeypatch):
    emulate(HOPPER._replace(memory_bytes=2**26))
    rows = Lazy(np.zeros((3_000_000, 4), np.float32))
    roomy = place(rows, k=2, passes=9, backend="cuda").shards[0]
    monkeypatch.setattr("gpukm.data.job.free_host_bytes", lambda: 3 * 10**7)
    tight = place(rows, k=2, passes=9, backend="cuda").shards[0]
    assert [isinstance(each._labels, SpilledColumn) for each in (roomy, tight)] == [False, True]
    assert tight.window_rows < roomy.window_rows
    assert tight.spare > roomy.spare > 2**25


def test_resident_rows_reach_the_device_without_a_whole_copy_on_the_host(emulate, monkeypatch):
    monkeypatch.setattr(streamed, "_WINDOW_BYTES", 2**20)
    monkeypatch.setattr(streamed, "_BYTES_PER_COPYING_THREAD", 2**17)
    backend, rows = emulate(), np.arange(2.0**21).reshape(-1, 16)
    for X in (Lazy(rows), np.asfortranarray(rows)):
        tracemalloc.start()
        data = place(X, k=2, passes=9, backend="cuda")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.4 * rows.nbytes  # the emulated device's copy counts too
        np.testing.assert_array_equal(backend.to_host(data.shards[0].resident[0].rows), rows)


def test_passes_side_by_side_or_abandoned_keep_their_windows_apart(cuda):
    (shard,) = stream_with(cuda, NARROW, 0).shards
    next(shard.blocks())
    ahead = shard.blocks()
    next(ahead)
    for pair in zip(ahead, shard.blocks(), strict=False):
        for window in pair:
            expected = NARROW[window.offset : window.offset + 2048]
            np.testing.assert_array_equal(cuda.to_host(window.rows), expected)


def test_a_failed_read_leaves_the_stream_usable(cuda, monkeypatch):
    data = stream_with(cuda, NARROW, 10**5)
    data.check_values()
    read = Lazy.__getitem__
    with monkeypatch.context() as patch:
        patch.setattr(
            Lazy, "__getitem__", lambda s, part: read(s, part) if part.start != 6144 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            fit(data)
    assert_same_bytes(fit(data), fit(NARROW, backend="numpy"))


@pytest.mark.parametrize("missing", ["kernels for the copy", "copy for the kernels", "host"])
def test_the_emulator_notices_each_missing_wait(emulate, monkeypatch, missing):
    backend = emulate()
    data = stream_with(backend, NARROW, 0)
    layout, computing, wait = data.layout, backend.device.stream(), Stream.wait_event

    def careless_wait(stream, event):
        if (stream is computing) != (missing == "kernels for the copy"):
            wait(stream, event)

    if missing == "host":
        monkeypatch.setattr(Pinned, "writable", lambda own, count: own.values[:count])
    else:
        monkeypatch.setattr(Stream, "wait_event", careless_wait)
    with pytest.raises(StreamFault, match="pinned" if missing == "host" else "no wait between"):
        data.shards[0].assign_and_sum(NARROW[:6].astype(np.float64), layout)


def test_an_emulated_copy_is_deferred_and_guards_its_memory(emulate):
    device = emulate().device
    source, target = device.pinned((3,), np.dtype(np.uint8)), device.filled(3, np.uint8)
    source[:] = 7
    with pytest.raises(AssertionError, match="not pinned"):
        target.data.copy_from_host_async(source.copy().ctypes.data, 3)
    target.data.copy_from_host_async(source.ctypes.data, 3)
    assert 7 not in target.values
    assert target.get().tolist() == [7] * 3
    with device.cupy.cuda.Stream(non_blocking=True):
        device.fill(target)
    del target
    with pytest.raises(StreamFault, match="freed"):
        device.filled(1, np.uint8)


@pytest.mark.parametrize("weights", [None, WEIGHTS[: len(WIDE) - 7]])
def test_the_gpu_gathers_rows_that_are_pinned_in_place(cuda, monkeypatch, weights):
    rows, gather, counts = WIDE.copy()[7:], Pinned.gather, []
    monkeypatch.setattr(Pinned, "gather", lambda *a: counts.append(gather(*a)))
    monkeypatch.setattr("tests.data.test_streaming.Lazy", lambda rows: rows)
    result = fit(stream_with(cuda, rows, SPARES["the copy"][0], weights), 12)
    assert counts
    assert_same_bytes(result, fit(rows, 12, sample_weight=weights, backend="numpy"))
