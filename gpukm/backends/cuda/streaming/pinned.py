"""Page-locked host memory, from which the link copies at full speed and without the host."""

import mmap
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpukm.backends.base import Array
from gpukm.backends.cuda.rows import take_rows
from gpukm.backends.cuda.runtime.device import Device

_FOR_ALL_GPUS, _FOR_KERNELS = 1, 2  # cudaHostRegisterPortable and cudaHostRegisterMapped


class Pinned:
    """`values` stay locked until this object has gone and its last copies have left."""

    def __init__(self, values: np.ndarray, unlock: Callable[[], None] | None = None) -> None:
        self.values = values
        self._sent: dict[tuple[int, int], Any] = {}  # the last event of each stream
        weakref.finalize(self, _release, os.getpid(), self._sent, unlock, values).atexit = False

    def send(self, device: Device, part: np.ndarray, target: Array) -> None:
        """Queue a copy of consecutive `values` on the selected device's current stream."""
        target.data.copy_from_host_async(part.ctypes.data, target.nbytes)
        self._note_use(device)

    def gather(self, device: Device, rows: np.ndarray, numbers: Array, target: Array) -> None:
        """The same for these of some `rows`, which a kernel reads where they are."""
        take_rows(device, device.mapped(rows), numbers, target)
        self._note_use(device)

    def _note_use(self, device: Device) -> None:
        stream = device.stream()
        self._sent[device.number, id(stream)] = stream.record(), stream

    def writable(self, count: int) -> np.ndarray:
        """The first rows, once their last copy has left."""
        _await_copies(self._sent)
        return self.values[:count]


def _await_copies(sent: dict[tuple[int, int], Any]) -> None:
    while sent:
        sent.popitem()[1][0].synchronize()


def _release(process: int, sent: Any, unlock: Callable[[], None] | None, _: np.ndarray) -> None:
    if os.getpid() == process:  # a forked child cannot use CUDA
        _await_copies(sent)
        if unlock is not None:
            unlock()


# The driver locks a byte only once, so all GPUs and threads share an array's `Pinned`.
_in_place: weakref.WeakValueDictionary[tuple[int, int], Pinned] = weakref.WeakValueDictionary()
_pinning = threading.Lock()


def pinned_in_place(device: Device, rows: np.ndarray) -> Pinned | None:
    """C-ordered rows, locked where they are, with the rest of the array that they are cut from.

    The driver fails any copy, the caller's own too, of memory that is only partly locked.

    None if the rest is larger than the rows, for a mapped file, all of which would have to stay in
    memory, and if the driver refuses: it does for pages that are read-only or locked already, and
    when too many are.
    """
    *_, whole = (owner for owner in _owners(rows) if isinstance(owner, np.ndarray))
    is_mapped = any(isinstance(owner, mmap.mmap) for owner in _owners(rows))
    if is_mapped or not whole.flags.forc or whole.nbytes > 2 * rows.nbytes:
        return None
    runtime, span = device.cupy.cuda.runtime, (whole.ctypes.data, whole.nbytes)

    def unlock() -> None:
        with device.selected():
            runtime.hostUnregister(span[0])

    with _pinning, device.selected():
        if (pinned := _in_place.get(span)) is None:
            try:
                runtime.hostRegister(*span, _FOR_ALL_GPUS | _FOR_KERNELS)
            except runtime.CUDARuntimeError:
                return None
            pinned = _in_place[span] = Pinned(whole, unlock)
        return pinned


def _owners(owner: Any) -> Iterator[Any]:
    """An array, and in turn each object that the last one is a view of."""
    yield owner
    while isinstance(owner, np.ndarray | memoryview):
        yield (owner := owner.base if isinstance(owner, np.ndarray) else owner.obj)
