"""Device arrays that refuse to mix with host arrays, as CuPy's do, and cannot compute."""

from types import SimpleNamespace

import numpy as np

POISON = 0xFB
ALIGNMENT = 512


class Pointer:
    def __init__(self, array):
        self._array = array
        self.ptr = array.values.ctypes.data
        self.device_id = array.device.id

    def _bytes(self, size):
        assert size <= self._array.nbytes
        return self._array.values.reshape(-1, copy=False).view(np.uint8)[:size]

    def memset_async(self, value, size):
        array, target = self._array, self._bytes(size)
        array.machine.queue(self.device_id, lambda: target.fill(value), [array._use(True)])

    def copy_from_host_async(self, mem, size):
        self._array.machine.copy_from_pinned(self._array, self._bytes(size), mem)

    def copy_from_device_async(self, src, size):
        self._array.machine.queue(
            self.device_id,
            lambda: np.copyto(self._bytes(size), src._bytes(size)),
            [self._array._use(True), src._array._use(False)],
        )


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, machine, values, device_id, allocation):
        self._allocation = allocation
        self.machine, self.values, self.device = machine, values, SimpleNamespace(id=device_id)
        self.shape, self.dtype, self.nbytes = values.shape, values.dtype, values.nbytes
        self.flags = SimpleNamespace(c_contiguous=values.flags.c_contiguous)

    @classmethod
    def poisoned(cls, machine, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.full(size + ALIGNMENT, POISON, np.uint8)
        allocation = machine.account_for(memory, size)
        start = -memory.ctypes.data % ALIGNMENT
        values = memory[start : start + size].view(dtype).reshape(shape)
        return cls(machine, values, machine.current, allocation)

    def _use(self, writing):
        return self._allocation, np.lib.array_utils.byte_bounds(self.values), writing

    def _viewing(self, values):
        return DeviceArray(self.machine, values, self.device.id, self._allocation)

    @property
    def data(self):
        return Pointer(self)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack_device__(self):
        return 2, self.device.id

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        assert all(isinstance(part, slice) for part in parts), "only slices need no kernel"
        return self._viewing(self.values[index])

    def view(self, dtype):
        return self._viewing(self.values.view(dtype))

    def reshape(self, *shape):
        return self._viewing(self.values.reshape(*shape, copy=False))

    def set(self, values):
        self.machine.outside_capture("a copy from the host", self.device.id)
        assert (type(values), values.dtype, values.shape) == (np.ndarray, self.dtype, self.shape)
        self.machine.refuse_partly_pinned(values)

        def copy():
            self.values[...] = values
            self.machine.uploaded_bytes += self.nbytes

        self.machine.queue(self.device.id, copy, [self._use(True)])

    def get(self):
        self.machine.outside_capture("a copy to the host", self.device.id)
        machine = self.machine
        with machine.lock:
            machine.queue(self.device.id, lambda: None, [self._use(False)])
            machine.cuda.get_current_stream().synchronize()
            machine.synchronisations += 1
            machine.downloaded_bytes += self.nbytes
            return self.values.copy()


class _ArrayMaker(type):
    def __instancecheck__(cls, value):
        return isinstance(value, DeviceArray)

    def __call__(cls, shape, dtype, pointer):
        return pointer.view(dtype).reshape(shape)


class ArrayType(metaclass=_ArrayMaker):
    """`cupy.ndarray`: the type of device arrays, which also makes one from a pointer."""


class ForeignArray:
    """Another library's device array, which only DLPack can open."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self._array
