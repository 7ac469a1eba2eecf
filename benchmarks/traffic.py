"""What the host does in each kind of GPU job, counted on the emulator. It needs no GPU.

    python -m benchmarks.traffic                  # waits, captures, launches and bytes
    python -m benchmarks.traffic --host-time      # the host's own time, on larger shapes

To measure another checkout, run this file by its path, with that checkout on PYTHONPATH.
"""

import argparse
import inspect
import re
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest

import gpukm

EMULATOR = "tests.backends.emulator"
ITERATIONS = 20
_BATCH = 32


class Shape(NamedTuple):
    n: int
    d: int
    k: int

    def __str__(self) -> str:
        return f"{self.n:,} x {self.d}, k={self.k}"


class Traffic(NamedTuple):
    """Of one job. The bytes leave out the rows, the given centers and the result."""

    waits: int  # for the device, by a thread that launches kernels
    captures: int  # of graphs
    launches: int  # by the host: kernels and graphs
    bytes_up: int
    bytes_down: int


def _fit(rows: np.ndarray, start: np.ndarray, **options: Any) -> Any:
    options = {"max_iter": ITERATIONS, "tol": 1e-30, "backend": "cuda", **options}
    return gpukm.kmeans(rows, start.shape[-2], init=start, **options)


def _streamed(rows: np.ndarray, start: np.ndarray) -> Any:
    workspace = 4 * 2**20 + 128 * len(start) * (rows.shape[1] + 8)
    return _fit(rows, start, max_iter=5, memory_limit=workspace + rows.nbytes)


# Each takes rows and starting centers.
JOBS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "default": lambda rows, start: gpukm.kmeans(rows, len(start), random_state=0, backend="cuda"),
    "given": _fit,
    "callback": lambda rows, start: _fit(rows, start, callback=lambda _: None),
    "cosine": lambda rows, start: _fit(rows, start, metric="cosine"),
    "empty": lambda rows, start: _fit(rows, start[np.maximum(np.arange(len(start)), 2)]),
    "streamed": _streamed,
    "two-gpus": lambda rows, start: _fit(rows, start, devices=[0, 1]),
    "assign": lambda rows, start: gpukm.assign(rows, start, backend="cuda"),
    "batch": _fit,
}
# Each job runs on at least two shapes, to show what grows.
SHAPES = {
    # A tree seeds the last two.
    "default": (
        Shape(9000, 16, 10),
        Shape(18_000, 32, 20),
        Shape(3072, 16, 128),
        Shape(6144, 32, 256),
    ),
    "streamed": (Shape(8192, 32, 8), Shape(16_384, 64, 16)),
    "batch": (Shape(128, 16, 4), Shape(256, 32, 8)),
}
USUAL_SHAPES = Shape(4096, 16, 8), Shape(8192, 32, 16)
TIMED = [
    ("given", Shape(8192, 64, 64)),
    ("given", Shape(4096, 384, 4096)),
    ("assign", Shape(20_000, 256, 20_000)),
    ("batch", Shape(1000, 128, 1000)),
    ("default", Shape(3072, 128, 1024)),
]


def inputs(job: str, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Noise, on which no run converges early, and its first rows."""
    problems = (_BATCH,) * (job == "batch")
    rows = np.random.default_rng(0).standard_normal((*problems, shape.n, shape.d), np.float32)
    return rows, rows[..., : shape.k, :].copy()


class Meter:
    """An emulated machine with two GPUs, and counters around the calls that CuPy would get."""

    def __init__(self, patch: pytest.MonkeyPatch, emulator: str = EMULATOR) -> None:
        self._patch, self._counts = patch, Counter[str]()
        self._parts: Any = import_module(emulator)
        self.machine = self._parts.install(patch, self._parts.Machine(self._parts.HOPPER))

    def _before(self, owner: type, method: str, action: Callable[..., object]) -> None:
        inner = getattr(owner, method)

        def outer(*arguments: Any, **named: Any) -> Any:
            action(*arguments)
            return inner(*arguments, **named)

        self._patch.setattr(owner, method, outer)

    def count_calls(self) -> None:
        parts, counts = self._parts, self._counts

        def wait(*_: object) -> None:
            counts["waits"] += not threading.current_thread().name.startswith("gpukm-read")

        def launch(*_: object) -> None:
            counts["launches"] += self.machine.captured is None

        def stream_rows(_: object, __: object, target: np.ndarray, ___: object) -> None:
            counts["streamed"] += len(target)

        self._before(parts.Machine, "wait_for", wait)
        self._before(parts.Machine, "copy_from_pinned", stream_rows)
        self._before(parts.kernels.RawKernel, "__call__", launch)
        self._before(parts.streams.Stream, "begin_capture", lambda _: counts.update(["captures"]))

    def traffic(self, job: str, shape: Shape) -> Traffic:
        """Needs `count_calls`. A short fit goes first, since each kernel is probed only once."""
        machine, counts, (rows, start) = self.machine, self._counts, inputs(job, shape)
        few = rows.reshape(-1, shape.d)[: 2 * shape.k]
        for device in (0, 1):
            gpukm.kmeans(few, shape.k, init=few[: shape.k], max_iter=1, devices=device)
        if job == "streamed":  # the compact copy takes the tensor route
            gpukm.assign(rows[:300], rows[:300], backend="cuda")
        counts.clear()
        machine.graph_launches = machine.uploaded_bytes = machine.downloaded_bytes = 0
        result = JOBS[job](rows, start)
        fields = result if isinstance(result, tuple) else vars(result).values()
        given = (counts["streamed"] if job == "streamed" else rows.nbytes) + (
            0 if job == "default" else start.nbytes
        )
        returned = sum(each.nbytes for each in fields if isinstance(each, np.ndarray))
        return Traffic(
            counts["waits"],
            counts["captures"],
            counts["launches"] + machine.graph_launches,
            machine.uploaded_bytes - given,
            machine.downloaded_bytes - returned,
        )

    def host_seconds(self, job: str, shape: Shape, repeats: int = 15) -> tuple[float, float]:
        """The least CPU time of a job on a device that takes none: whole, and outside the backend.

        The job runs once, and its downloads are noted. In the timed runs no kernel or copy
        happens, and each download returns what it did then.
        """
        parts, (rows, start), answers = self._parts, inputs(job, shape), []
        on_device = self.machine.empty(rows.shape, rows.dtype)
        on_device.set(rows)
        download = parts.arrays.DeviceArray.get

        def note(array: Any) -> np.ndarray:
            values = download(array)
            if not any("probe" in frame.filename for frame in traceback.extract_stack()):
                answers.append(values.copy())  # a probe runs only once
            return values

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(parts.arrays.DeviceArray, "get", note)
            patch.setattr(parts.kernels.RawKernel, "__call__", _abridged(parts, job == "default"))
            result = JOBS[job](on_device, start)
        assert job in ("assign", "default") or np.all(result.n_iter == ITERATIONS)

        def once(clock: Callable[[], float]) -> float:
            left.extend(each.copy() for each in reversed(answers))
            began = clock()
            JOBS[job](on_device, start)
            assert not left
            return clock() - began

        left: list[np.ndarray] = []
        with pytest.MonkeyPatch.context() as patch:
            _switch_off(patch, parts)
            patch.setattr(parts.arrays.DeviceArray, "get", lambda _: left.pop())
            whole = min(once(time.thread_time) for _ in range(repeats))
            clock = _clock_outside_the_backend(patch)
            return whole, min(once(clock) for _ in range(repeats))


def _clock_outside_the_backend(patch: pytest.MonkeyPatch) -> Callable[[], float]:
    """CPU time, which stands still within any method of the cuda backend's classes."""
    inside, is_inside = 0.0, False

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def outer(*arguments: Any, **named: Any) -> Any:
            nonlocal inside, is_inside
            if is_inside:
                return method(*arguments, **named)
            is_inside, began = True, time.thread_time()
            try:
                return method(*arguments, **named)
            finally:
                is_inside, inside = False, inside + time.thread_time() - began

        return outer

    modules = [each for name, each in sys.modules.items() if name.startswith("gpukm.backends.cuda")]
    for module in modules:
        for _, owner in inspect.getmembers(module, inspect.isclass):
            for name, method in list(vars(owner).items()):
                if owner.__module__ == module.__name__ and inspect.isfunction(method):
                    patch.setattr(owner, name, timed(method))
    return lambda: time.thread_time() - inside


def _switch_off(patch: pytest.MonkeyPatch, parts: Any) -> None:
    """Leave of the emulator only arrays without values, and calls that do nothing."""
    array, memory = parts.arrays.DeviceArray, np.empty(2**31, np.uint8)  # which is never touched
    memory = memory[-memory.ctypes.data % parts.arrays.ALIGNMENT :]

    def empty(machine: Any, shape: Any, dtype: Any) -> Any:
        return array(machine, np.ndarray(shape, dtype, memory), machine.current, None)

    def nothing(*_: object, **__: object) -> None:
        pass

    pointer = SimpleNamespace(
        ptr=0, device_id=0, memset_async=nothing, copy_from_device_async=nothing
    )
    patch.setattr(parts.Machine, "empty", empty)
    patch.setattr(array, "data", pointer)
    patch.setattr(array, "set", nothing)
    patch.setattr(parts.kernels.RawKernel, "__call__", nothing)
    for method in ("record", "wait_event", "synchronize"):
        patch.setattr(parts.streams.Stream, method, nothing)


# The host reads nothing that these write.
_SCREENS = re.compile(
    r"round_(rows|centers)|mark_(groups|best_group|survivors)|list_marked|int8_bounds|half_.*"
    r"|check_margin|.*_candidates|split_directions|project_centers|sort_segments|tensor_.*"
    r"|judge_scores|settle_rivals"
)
_UPDATES = re.compile(r"update_centers|.*_update")
_LARGE_K = 256  # below it, and so in the probes, every kernel runs


def _abridged(parts: Any, needs_labels: bool) -> Callable[..., None]:
    """A launch that spares the emulator the searches among many centers.

    NumPy finds the labels if they matter. Otherwise rows are dealt out, and no run converges.
    """
    launch, is_large = parts.kernels.RawKernel.__call__, False
    folder = Path(gpukm.__file__).parents[1] / "kernels"
    texts = {path.stem: re.sub("//.*", "", path.read_text()) for path in folder.rglob("*.cu")}

    def abridged(kernel: Any, grid: Any, block: Any, arguments: Any, **named: Any) -> None:
        nonlocal is_large
        name, machine = kernel._name, kernel._machine
        parameters = re.findall(rf"\b{name}\(([^)]*)\)", texts[name])[0]
        given = dict(zip(re.findall(r"(\w+)\s*(?:,|$)", parameters), arguments, strict=True))
        is_large = given["k"] > _LARGE_K if "k" in given else is_large
        is_large = is_large and given.get("n", np.inf) > _LARGE_K

        def deal() -> None:
            labels = given["labels"].values
            labels[:] = np.arange(len(labels)) % given["k"]
            if needs_labels:
                rows, centers = (given[each].values.astype("f4") for each in ("rows", "centers"))
                labels[:] = (rows @ centers.T - np.square(centers).sum(axis=1) / 2).argmax(axis=1)

        def keep_moving() -> None:
            given["shift" if "shift" in given else "shifts"].values[:] = 2**40

        if is_large and name in ("exact_nearest", "stack_nearest"):
            machine.queue(machine.current, deal, [])
        elif is_large and not needs_labels and _UPDATES.fullmatch(name):
            machine.queue(machine.current, keep_moving, [])
        elif not (is_large and _SCREENS.fullmatch(name)):
            launch(kernel, grid, block, arguments, **named)

    return abridged


@contextmanager
def metering(emulator: str = EMULATOR) -> Iterator[Meter]:
    with pytest.MonkeyPatch.context() as patch:
        yield Meter(patch, emulator)


def _print_row(*cells: object) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("--host-time", action="store_true")
    parser.add_argument("--emulator", default=EMULATOR, help="its package in that checkout")
    given = parser.parse_args()
    if unknown := set(given.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)!r}")
    jobs = given.jobs or list(JOBS)
    counts = ["Waits", "Captures", "Launches", "Bytes up", "Bytes down"]
    columns = [
        "Job",
        "Rows",
        *(["Host, ms", "Outside the backend, ms"] if given.host_time else counts),
    ]
    _print_row(*columns)
    print("|---" * len(columns) + "|")
    with metering(given.emulator) as meter:
        if given.host_time:
            for job, shape in (each for each in TIMED if each[0] in jobs):
                _print_row(job, shape, *(f"{1000 * s:.2f}" for s in meter.host_seconds(job, shape)))
            return
        meter.count_calls()
        for job in jobs:
            for shape in SHAPES.get(job, USUAL_SHAPES):
                _print_row(job, shape, *meter.traffic(job, shape))


if __name__ == "__main__":
    main()
