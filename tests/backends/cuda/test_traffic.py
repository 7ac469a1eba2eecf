"""How often the host waits in each kind of job, and what it copies."""

import pytest

from benchmarks.traffic import Meter, Shape
from gpukm.algorithms.init import refinement
from gpukm.data.memory import coreset_rows

SMALL, LARGE = Shape(2100, 3, 4), Shape(4200, 6, 12)
# The ranges of a column come to the host, and its scale goes to the GPU.
BYTES_UP_PER_COLUMN, BYTES_DOWN_PER_COLUMN = 8, 24


@pytest.fixture
def meter(monkeypatch):
    meter = Meter(monkeypatch)
    meter.count_calls()
    return meter


@pytest.mark.parametrize(
    ("job", "gpus", "waits"),
    [
        ("given", 1, 11),
        ("callback", 1, 12),
        ("cosine", 1, 13),
        ("two-gpus", 2, 16),
        ("assign", 0, 5),
    ],
)
def test_bytes_and_waits_follow_neither_the_rows_nor_the_centers(meter, job, gpus, waits):
    small, large = (meter.traffic(job, shape) for shape in (SMALL, LARGE))
    assert max(small.waits, large.waits) <= waits
    assert max(small.captures, large.captures) <= 1
    columns = gpus * (LARGE.d - SMALL.d)
    assert large.bytes_up - small.bytes_up <= BYTES_UP_PER_COLUMN * columns
    # With the cosine, sizes are counted apart from the weights.
    slack = 8 * (LARGE.k - SMALL.k) * (job == "cosine") + 48
    assert large.bytes_down - small.bytes_down <= BYTES_DOWN_PER_COLUMN * columns + slack


def test_a_repair_brings_no_centers_or_sums_to_the_host(meter):
    small, large = (meter.traffic("empty", Shape(300, d, k)) for d, k in ((3, 4), (8, 40)))
    assert large.bytes_down - small.bytes_down < 500


def test_a_default_fit_copies_less_than_a_byte_for_each_row_of_its_coreset(meter, monkeypatch):
    monkeypatch.setattr(refinement, "_FIXED_WORK", 0)
    monkeypatch.setattr(refinement, "_PASSES", 6)  # enough for one cycle
    traffic = meter.traffic("default", Shape(8300, 2, 6))
    assert meter.machine.launches["split_centers"] > 0
    assert traffic.bytes_up + traffic.bytes_down < coreset_rows(6, 2)
