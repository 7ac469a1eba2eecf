"""One GPU: memory and launches. Other modules get streams and arrays from here.

Work goes to CuPy's current stream. Other modules use no more of a device array than its `shape`,
`dtype`, `nbytes`, a slice of its first axis, `view` and `reshape`.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.base import ROW_TYPES, Array, DeviceMemoryError, is_on_device, type_name
from gpukm.backends.cuda.runtime import graphs
from gpukm.backends.cuda.runtime.compiler import Compiler
from gpukm.backends.cuda.runtime.graphs import Fill, Launch
from gpukm.backends.cuda.runtime.signature import Signature
from gpukm.backends.cuda.runtime.sources import Variant
from gpukm.backends.interfaces.stored import StoredArray

# The driver's own share of a block's shared memory, or padding before the dynamic part.
_SHARED_SLACK = 1024
# The status by which both the runtime and the driver say that memory ran out.
_OUT_OF_MEMORY = 2
# The limit of a grid's second axis.
MOST_PROBLEMS = 65535
# Building a graph takes as long as a few replays without one.
_FEWEST_REPLAYS_FOR_A_GRAPH, _FEWEST_NODES = 8, 2


class LaunchConfig(NamedTuple):
    """How much work a launch has: in `threads` or in `blocks`. Kernels stride over any excess."""

    threads: int = 0
    blocks: int = 0
    per_multiprocessor: int = 64  # the most blocks to launch for each
    shared_bytes: int = 0  # dynamic
    problems: int = 1  # each has that much work, and its own blockIdx.y


class _Recording(threading.local):
    steps: list[Callable[[], None]] | None = None


class _ReportingShortage:
    """A context that turns each way of running out of memory into a `DeviceMemoryError`."""

    def __init__(self, cupy: Any, number: int) -> None:
        self._pool_error, self._number = cupy.cuda.memory.OutOfMemoryError, number

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # Modules and pinned memory bypass CuPy's pool, and fail in their own way.
        if error is not None and (
            isinstance(error, self._pool_error) or getattr(error, "status", 0) == _OUT_OF_MEMORY
        ):
            raise DeviceMemoryError(f"GPU {self._number} is out of memory: {error}") from error


class Device:
    def __init__(self, cupy: Any, number: int, compiler: Compiler) -> None:
        self.cupy = cupy
        self.number = number
        self.compiler = compiler
        runtime = cupy.cuda.runtime
        self.multiprocessors: int = runtime.deviceGetAttribute(
            runtime.cudaDevAttrMultiProcessorCount, number
        )
        self.shared_per_block: int = runtime.deviceGetAttribute(
            runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin, number
        )
        self._kernels: dict[Variant, Kernel] = {}
        self._asked_for: dict[tuple[object, ...], Kernel] = {}
        self._current, self._reporting = runtime.getDevice, _ReportingShortage(cupy, number)
        self._recording = _Recording()

    def selected(self) -> AbstractContextManager[None]:
        """A context in which this is the thread's current device."""
        return self._reporting if self._current() == self.number else self._switched()

    @contextmanager
    def _switched(self) -> Iterator[None]:
        with self._reporting, self.cupy.cuda.Device(self.number):
            yield

    def stream(self) -> Any:
        """The thread's current stream, while this device is selected."""
        return self.cupy.cuda.get_current_stream()

    def new_stream(self) -> Any:
        """A stream that waits for no other, not even the default one, unless told to."""
        with self.selected():
            return self.cupy.cuda.Stream(non_blocking=True)

    def kernel(self, name: str, **macros: object) -> "Kernel":
        key = name, *macros.items()
        if (kernel := self._asked_for.get(key)) is None:
            variant = Variant.of(name, **macros)
            if variant not in self._kernels:
                self._kernels[variant] = Kernel(self, variant)
            kernel = self._asked_for[key] = self._kernels[variant]
        return kernel

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        with self.selected():
            return self.cupy.empty(shape, dtype)

    def filled(self, shape: int | tuple[int, ...], dtype: DTypeLike, byte: int = 0) -> Array:
        array = self.empty(shape, dtype)
        self.fill(array, byte)
        return array

    def fill(self, array: Array, byte: int = 0) -> None:
        self.queue(Fill(array, byte))

    def upload(self, values: np.ndarray) -> Array:
        assert self._recording.steps is None, "a replay would leave this copy out"
        array = self.empty(values.shape, values.dtype)
        if values.size:
            with self.selected():
                array.set(np.ascontiguousarray(values))
        return array

    def copy(self, array: Array) -> Array:
        copy = self.empty(array.shape, array.dtype)
        self.copy_into(copy, array)
        return copy

    def copy_into(self, target: Array, array: Array) -> None:
        """`target` is on this GPU, and `array` on any."""
        self.queue(partial(_copy, target, array))

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Page-locked host memory. CuPy's pool would round it up to a power of two, and keep it."""
        cuda, size = self.cupy.cuda, math.prod(shape) * dtype.itemsize
        with self.selected():
            memory = cuda.PinnedMemoryPointer(cuda.PinnedMemory(size), 0)
        return np.frombuffer(memory, np.uint8, size).view(dtype).reshape(shape)

    def mapped(self, values: np.ndarray) -> Array:
        """The bytes of C-ordered host memory that is locked and mapped, for kernels to read."""
        cuda, size = self.cupy.cuda, values.nbytes
        with self.selected():
            address = cuda.runtime.pointerGetAttributes(values.ctypes.data).devicePointer
            memory = cuda.UnownedMemory(address, size, values, self.number)
            return self.cupy.ndarray((size,), np.uint8, cuda.MemoryPointer(memory, 0))

    def download(self, array: Array) -> np.ndarray:
        """Wait for queued work, and copy the array to the host, from whichever GPU holds it."""
        assert self._recording.steps is None, "recorded work has not run"
        with self.cupy.cuda.Device(array.data.device_id):
            return array.get()

    def wrap(self, array: Array) -> Array:
        """Another library's device array as CuPy's, safe to use on the current stream."""
        if isinstance(array, self.cupy.ndarray):
            return array
        if getattr(array, "requires_grad", False):
            array = array.detach()  # torch exports no tensor that is part of a graph
        try:
            # CuPy gives the producer the current device's stream to order its work by.
            with self.cupy.cuda.Device(array.__dlpack_device__()[1]):
                return self.cupy.from_dlpack(array)
        except (BufferError, NotImplementedError, TypeError, ValueError) as error:
            raise ValueError(f"The device array cannot be read through DLPack: {error}") from error

    def adopt(self, rows: Array) -> Array:
        """Rows from anywhere as a C-ordered array on this device, copied only if need be."""
        if isinstance(rows, StoredArray):
            return rows.on(self)
        if not is_on_device(rows):
            return self.upload(rows)
        rows = self.wrap(rows)
        dtype = np.dtype(np.uint8) if rows.dtype.kind == "b" else rows.dtype
        if type_name(dtype) not in ROW_TYPES:
            raise ValueError(f"A device array must hold real numbers, but has type {rows.dtype}")
        if rows.data.device_id != self.number:
            raise ValueError(f"The rows are on GPU {rows.data.device_id}, not GPU {self.number}")
        if not rows.flags.c_contiguous:
            with self.selected():
                # As plain words, for which CuPy's copy needs none of the toolkit's type headers.
                rows = self.cupy.ascontiguousarray(rows.view(f"u{dtype.itemsize}"))
        return rows if rows.dtype == dtype else rows.view(dtype)

    def free_bytes(self) -> int:
        with self.selected():
            pool = self.cupy.get_default_memory_pool()
            free = int(self.cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes())
            limit = int(pool.get_limit())
            return min(free, max(0, limit - int(pool.used_bytes()))) if limit else free

    def release_pool(self) -> None:
        """Hand unused memory back to the driver, which needs some for modules."""
        with self.selected():
            self.cupy.get_default_memory_pool().free_all_blocks()

    def queue(self, step: Callable[[], None]) -> None:
        """Make one call that queues work on this device, unless `record` is to keep it."""
        if (steps := self._recording.steps) is not None:
            steps.append(step)
            return
        with self.selected():
            step()

    def record(self, work: Callable[[], None]) -> "Replay":
        """Note the launches, fills and copies of `work`, without running them."""
        self._recording.steps = steps = list[Callable[[], None]]()
        try:
            work()
        finally:
            self._recording.steps = None
        return Replay(self, steps)


class Replay:
    def __init__(self, device: Device, steps: list[Any]) -> None:
        self._device, self._steps, self._count = device, steps, 0
        self._graph: Callable[[], None] | None = None

    def __call__(self, times: int = 1) -> None:
        self._count += times
        steps = self._steps
        wants_graph = self._count >= _FEWEST_REPLAYS_FOR_A_GRAPH and len(steps) >= _FEWEST_NODES
        with self._device.selected():
            for _ in range(times):
                if self._graph is not None:
                    self._graph()
                    continue
                for step in steps:
                    step()
                # The device works on those steps meanwhile.
                if wants_graph and all(isinstance(step, Launch | Fill) for step in steps):
                    self._graph = graphs.graph_of(self._device.cupy, steps)


def _copy(target: Array, array: Array) -> None:
    target.data.copy_from_device_async(array.data, array.nbytes)


class Kernel:
    """A loaded kernel. Calling it checks the named arguments against its signature."""

    def __init__(self, device: Device, variant: Variant) -> None:
        self._device = device
        self._signature = Signature(variant)
        path = device.compiler.cubin_path(variant)
        with device.selected():
            self._raw = device.cupy.RawModule(path=str(path)).get_function(variant.name)
            self.static_bytes: int = self._raw.shared_size_bytes + _SHARED_SLACK
        self._opted_in = False

    def __call__(self, grid: LaunchConfig, /, **named: Any) -> None:
        device, threads = self._device, self._signature.threads
        arguments = self._signature.bind(named, device.cupy.ndarray, device.number)
        wanted_threads, blocks, per_multiprocessor, shared_bytes, problems = grid
        most_blocks = per_multiprocessor * device.multiprocessors // problems
        blocks = min(max(blocks, -(-wanted_threads // threads)), most_blocks) or 1
        if shared_bytes and not self._opted_in:  # or a block gets only 48 KB
            with device.selected():
                most = device.shared_per_block - self.static_bytes
                self._raw.max_dynamic_shared_size_bytes = most
            self._opted_in = True
        device.queue(Launch(self._raw, (blocks, problems), threads, arguments, shared_bytes))
