"""Launches and fills that were recorded, and a CUDA graph that makes them all with one call.

The graph is built node by node. CuPy can only capture a stream, and while it does, any other
thread of the program that waits for the GPU gets an error.
"""

import ctypes
import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpukm.backends.base import Array

# CUDA_KERNEL_NODE_PARAMS_v1, which the driver's unversioned symbol takes, and its memset's.
_KERNEL_NODE, _FILL_NODE = struct.Struct("P7IPP"), struct.Struct("PNIINN")
_ARGUMENT_BYTES = 8


@dataclass(slots=True)
class Launch:
    raw: Any
    grid: tuple[int, int]
    threads: int
    arguments: tuple[Any, ...]
    shared_bytes: int

    def __call__(self) -> None:
        self.raw(self.grid, (self.threads,), self.arguments, shared_mem=self.shared_bytes)


@dataclass(slots=True)
class Fill:
    array: Array
    byte: int

    def __call__(self) -> None:
        self.array.data.memset_async(self.byte, self.array.nbytes)


@cache
def _driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _packed(argument: Any) -> bytes:
    if isinstance(argument, np.generic):
        return argument.tobytes().ljust(_ARGUMENT_BYTES, b"\0")
    return struct.pack("P", argument.data.ptr)


def _add_node(graph: c_void_p, last: c_void_p, step: Launch | Fill, context: c_void_p) -> int:
    """Add the step after the node `last`, which it then replaces. Returns the driver's status."""
    driver, before = _driver(), byref(c_void_p(last.value)) if last else None
    place = byref(last), graph, before, c_size_t(bool(last))
    if isinstance(step, Fill):
        array = step.array
        if not array.nbytes:
            return 0
        word = 4 if (array.data.ptr | array.nbytes) % 4 == 0 else 1
        value = int.from_bytes(bytes([step.byte] * word))
        node = _FILL_NODE.pack(array.data.ptr, 0, value, word, array.nbytes // word, 1)
        return int(driver.cuGraphAddMemsetNode(*place, node, context))
    values = ctypes.create_string_buffer(b"".join(map(_packed, step.arguments)))
    first, count = ctypes.addressof(values), len(step.arguments)
    pointers = (c_void_p * count)(*range(first, first + count * _ARGUMENT_BYTES, _ARGUMENT_BYTES))
    sizes = *step.grid, 1, step.threads, 1, 1, step.shared_bytes
    node = _KERNEL_NODE.pack(step.raw.kernel.ptr, *sizes, ctypes.addressof(pointers), 0)
    return int(driver.cuGraphAddKernelNode(*place, node))


def graph_of(cupy: Any, steps: Sequence[Launch | Fill]) -> Callable[[], None]:
    """What queues the steps on the current stream. The caller keeps them, and so their arrays."""
    driver, graph, context, last, ready = _driver(), *(c_void_p() for _ in range(4))

    def check(status: int) -> None:
        if status:
            raise cupy.cuda.driver.CUDADriverError(status)

    check(driver.cuCtxGetCurrent(byref(context)))
    check(driver.cuGraphCreate(byref(graph), 0))
    try:
        for step in steps:
            check(_add_node(graph, last, step, context))
        check(driver.cuGraphInstantiateWithFlags(byref(ready), graph, ctypes.c_uint64(0)))
    finally:
        driver.cuGraphDestroy(graph)

    def launch() -> None:
        check(driver.cuCtxSetCurrent(context))  # a new thread has none
        check(driver.cuGraphLaunch(ready, c_void_p(cupy.cuda.get_current_stream().ptr)))

    # The driver lets a graph that is still running end first.
    weakref.finalize(launch, driver.cuGraphExecDestroy, ready).atexit = False
    return launch
