"""A stand-in for the `cupy` module: the part that the cuda backend uses, on emulated GPUs."""

import ctypes
import threading
import weakref
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.backends.emulator.arrays import POISON, ArrayType, DeviceArray
from tests.backends.emulator.kernels import RawKernel
from tests.backends.emulator.streams import Allocation, PinnedCopy, Stream, StreamFault


class Card(NamedTuple):
    capability: int
    shared_bytes: int  # the most that a block may opt in to
    memory_bytes: int = 2**33
    multiprocessors: int = 1  # so few that kernels must stride over their work


HOPPER = Card(90, 227 * 1024)
AMPERE = Card(80, 163 * 1024)
BLACKWELL = Card(120, 99 * 1024)
ADA = Card(89, 99 * 1024)
TURING = Card(75, 64 * 1024)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class _ThreadState(threading.local):
    def __init__(self):
        self.current, self.captured, self.entered_streams = 0, None, []


def _of_this_thread(name):
    return property(
        lambda machine: getattr(machine._thread, name),
        lambda machine, value: setattr(machine._thread, name, value),
    )


class Machine:
    """GPUs of one kind. Any thread may use them; each has its own current device and streams."""

    __version__ = "14.0.0"
    ndarray = ArrayType
    current, captured = _of_this_thread("current"), _of_this_thread("captured")
    entered_streams = _of_this_thread("entered_streams")

    def __init__(self, card, count=2):
        self.card = card
        self.lock, self._thread = threading.RLock(), _ThreadState()
        self.launches = Counter()
        self.synchronisations = self.graph_launches = self.peak_bytes = 0
        self.uploaded_bytes = self.downloaded_bytes = self.allocations = 0
        self.used = [0] * count
        self.hidden_bytes = 0  # taken by another process just after anyone asks what is free
        self.refused_allocations = ()  # by their place in `allocations`
        self.pool_limit = 0
        self.pinned = weakref.WeakValueDictionary()
        self.registered, self.refuses_to_register = {}, False
        self._host_clock, self._copies, self._freed_in_use = Counter(), [], False
        self._default_streams = []
        for self.current in reversed(range(count)):
            self._default_streams.insert(0, Stream(self))
        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            cudaDevAttrMultiProcessorCount="multiprocessors",
            cudaDevAttrMaxSharedMemoryPerBlockOptin="shared_bytes",
            deviceGetAttribute=lambda attribute, number: getattr(card, attribute),
            driverGetVersion=lambda: 13000,
            getDevice=lambda: self.current,
            getDeviceCount=lambda: count,
            hostRegister=self._register,
            pointerGetAttributes=lambda address: SimpleNamespace(devicePointer=address),
            hostUnregister=self._unregister,
            memGetInfo=lambda: (card.memory_bytes - self.used[self.current], card.memory_bytes),
        )
        nvrtc = SimpleNamespace(
            getSupportedArchs=lambda: (75, 80, 86, 89, 90, 120), getVersion=lambda: (13, 0)
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            nvrtc=nvrtc,
            Device=lambda number: Device(self, number),
            Stream=lambda non_blocking: Stream(self),
            get_current_stream=self._current_stream,
            UnownedMemory=self._map,
            MemoryPointer=lambda memory, offset: memory[offset:],
            PinnedMemory=self._pin,
            PinnedMemoryPointer=lambda memory, offset: memory[offset:].data,
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        )

    def empty(self, shape, dtype):
        self.outside_capture("an allocation", self.current)
        return DeviceArray.poisoned(self, shape, dtype)

    def ascontiguousarray(self, array):
        copy = self.empty(array.shape, array.dtype)
        copy.values[...] = array.values
        return copy

    def from_dlpack(self, array):
        return array.__dlpack__(stream=1)

    def get_default_memory_pool(self):
        return SimpleNamespace(
            free_bytes=lambda: 0,
            used_bytes=lambda: self.used[self.current],
            free_all_blocks=lambda: None,
            get_limit=lambda: self.pool_limit,
        )

    def RawModule(self, *, path):
        self.outside_capture("loading a module", self.current)
        return SimpleNamespace(get_function=lambda name: RawKernel(self, path, name))

    # The rest is not CuPy's.

    def outside_capture(self, action, device):
        assert device == self.current, f"{action} on a GPU that is not current"
        if self.captured is not None:
            raise RuntimeError(f"{action} is not permitted while a stream is capturing")

    @property
    def used_bytes(self):
        return sum(self.used)

    def _current_stream(self):
        own = [stream for stream in self.entered_streams if stream.device_id == self.current]
        return own[-1] if own else self._default_streams[self.current]

    def queue(self, device, work, uses):
        """`uses` has each array's allocation and addresses, and whether the work writes to it."""
        assert device == self.current, "work for a GPU that is not current"
        if self.captured is not None:
            self.captured.append((work, uses))
            return
        with self.lock:
            if self._freed_in_use:
                self._freed_in_use = False
                raise StreamFault("device memory was freed while another stream may still use it")
            stream = self._current_stream()
            stream.clock |= self._host_clock
            for copy in self._copies:
                copy.advance(stream.clock)
            stream.clock[stream] += 1
            for allocation, bounds, writing in uses:
                allocation.use(stream, bounds, writing)
            work()

    def wait_for(self, clock):
        with self.lock:
            self._host_clock |= clock
            self._copies = [copy for copy in self._copies if not copy.advance(self._host_clock)]

    def _pin(self, size):
        memory = np.full(size, POISON, np.uint8)
        self.pinned[byte_bounds(memory)] = memory
        return memory

    def _register(self, address, size, flags):
        assert flags == 3, "it must be portable for other GPUs, and mapped for kernels"
        with self.lock:
            if self.refuses_to_register:
                raise CUDARuntimeError(2)
            if any(low < address + size and address < high for low, high in self.pinned):
                raise CUDARuntimeError(712)
            memory = np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)
            self.pinned[address, address + size] = self.registered[address] = memory

    def _map(self, address, size, owner, device):
        with self.lock:
            (memory,) = (
                memory[address - low : address - low + size]
                for low, memory in self.registered.items()
                if low <= address <= low + len(memory) - size
            )
        allocation = Allocation(self._current_stream(), byte_bounds(memory))
        return DeviceArray(self, memory, device, allocation)

    def _unregister(self, address):
        with self.lock:
            memory = self.registered.pop(address)
            del self.pinned[byte_bounds(memory)]
            if any(np.may_share_memory(memory, copy.source) for copy in self._copies):
                raise StreamFault("memory was unregistered before the host had waited for its copy")

    def refuse_partly_pinned(self, values):
        start, stop = byte_bounds(values)
        with self.lock:
            for low, high in self.pinned:
                if low < stop and start < high and not (low <= start and stop <= high):
                    raise CUDARuntimeError(1)

    def copy_from_pinned(self, array, target, address):
        self.outside_capture("a copy from the host", array.device.id)
        with self.lock:
            held = [
                memory[address - low : address - low + len(target)]
                for (low, high), memory in self.pinned.items()
                if low <= address <= high - len(target)
            ]
            assert held, "an asynchronous copy from memory that is not pinned"
            self.queue(array.device.id, lambda: target.fill(POISON), [array._use(True)])
            self._copies.append(PinnedCopy(self._current_stream(), held[0], target))
            self.uploaded_bytes += len(target)

    def account_for(self, memory, size):
        with self.lock:
            self.allocations += 1
            room = (self.pool_limit or self.card.memory_bytes) - self.hidden_bytes
            if (
                self.used[self.current] + size > room
                or self.allocations in self.refused_allocations
            ):
                raise OutOfMemoryError(f"Out of memory allocating {size} bytes")
            self.used[self.current] += size
            self.peak_bytes = max(self.peak_bytes, *self.used)
            allocation = Allocation(self._current_stream(), byte_bounds(memory))
            weakref.finalize(memory, self._release, self.current, size, allocation)
            return allocation

    def _release(self, device, size, allocation):
        with self.lock:
            self.used[device] -= size
            self._freed_in_use |= not allocation.is_idle(self._host_clock)

    def watch(self, arrays):
        """A function that tells whether these arrays' memory is still allocated."""
        owners = [weakref.ref(array.values.base) for array in arrays]
        return lambda: all(owner() is not None for owner in owners)


class Device:
    def __init__(self, machine, number):
        self._machine, self._number = machine, number
        self.compute_capability = str(machine.card.capability)

    def __enter__(self):
        self._outer, self._machine.current = self._machine.current, self._number

    def __exit__(self, *error):
        self._machine.current = self._outer
