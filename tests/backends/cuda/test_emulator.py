"""The emulator catches what it claims to, and stands in only for what CuPy really has."""

from pathlib import Path

import numpy as np
import pytest

from gpukm.backends.cuda.runtime.device import LaunchConfig
from tests.backends.emulator import build
from tests.backends.emulator.arrays import POISON
from tests.backends.emulator.kernels import KernelFault
from tests.backends.emulator.machine import HOPPER, Machine

POISONED = POISON * 0x01010101


@pytest.fixture
def device(emulate):
    return emulate().device


@pytest.fixture
def launch(device):
    source = Path(__file__).with_name("specimens.cu").read_text()
    module = device.cupy.RawModule(path=str(build.kernel_library("specimens", source)))
    kernel = module.get_function("specimens")

    def run(specimen, values=range(64), threads=64, shared_mem=256):
        output = device.empty(65, np.uint32)
        arguments = (specimen, device.upload(np.array(values, np.uint32)), output)
        kernel((1,), (threads,), arguments, shared_mem=shared_mem)
        return output.get()

    return run


def test_a_sound_kernel_runs_on_poisoned_memory(launch):
    assert launch(np.int32(0)).tolist() == [*range(63, -1, -1), POISONED]


@pytest.mark.parametrize(
    ("specimen", "complaint"),
    [
        (1, "race"),
        (2, "race"),
        (3, "thread 63: read of 4 bytes out of bounds"),
        (4, "write of 4 bytes out of bounds"),
        (5, "diverge"),
        (6, "misaligned"),
        (7, "write of 4 bytes out of bounds"),
    ],
)
def test_faults_are_caught(launch, specimen, complaint):
    with pytest.raises(KernelFault, match=complaint):
        launch(np.int32(specimen))
    assert launch(np.int32(0))[0] == 63


def test_launch_limits(launch):
    with pytest.raises(KernelFault, match="invalid launch size"):
        launch(np.int32(0), threads=2048)
    with pytest.raises(KernelFault, match="too much shared memory"):
        launch(np.int32(0), shared_mem=48 * 1024)
    with pytest.raises(KernelFault, match="argument 0 is no int32"):
        launch(np.int64(0))


def test_a_copy_lands_only_when_awaited(launch):
    assert set(launch(np.int32(8))) == {POISONED}


def test_the_order_of_threads_varies(launch):
    assert len({launch(np.int32(9)).tobytes() for _ in range(3)}) == 3


def test_tensor_cores_truncate(launch):
    halves = np.full(128, 1.25, np.float16).view(np.uint32)
    # Sixteen products of 1.5625 would add 25, but each is below the last bit of 2^24.
    assert set(launch(np.int32(10), halves)[:64].view(np.float32)) == {2**24}


def test_halves_round_as_numpy_does(launch):
    rng = np.random.default_rng(0)
    edges = [0, 2049, 2051, 65504, 65519, 65520, 1e30, 2**-25, 3 * 2**-25, 2**-14 - 2**-26]
    values = np.array([*edges, *(rng.normal(size=54) * 10 ** rng.uniform(-8, 5, 54))], np.float32)
    nearest, truncated = (
        launch(np.int32(11), values.view(np.uint32))[:64].view(np.float16).reshape(64, 2).T
    )
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16)
    assert nearest.tobytes() == expected.tobytes()
    inward = np.where(abs(expected) > abs(values), np.nextafter(expected, np.float16(0)), expected)
    np.testing.assert_array_equal(truncated, inward)


def test_device_arrays_do_not_mix_with_host_arrays(device):
    array = device.filled(3, np.float32)
    for mix in (np.asarray, np.sum, np.ones(3).__add__, np.ones(3).dot):
        with pytest.raises(TypeError):
            mix(array) + 1


def test_a_recording_refuses_what_a_replay_would_leave_out(device):
    array = device.filled(3, np.float32)
    for work in (lambda: device.download(array), lambda: device.upload(np.ones(3))):
        with pytest.raises(AssertionError):
            device.record(work)


@pytest.mark.parametrize("size", [3, 8])
def test_many_replays_become_a_graph_that_does_the_same(cuda, size):
    device = cuda.device
    part, total = device.upload(np.arange(5)), device.filled(5, np.int64)
    cleared = device.empty(size, np.uint8)

    def work():
        device.kernel("add_sums")(LaunchConfig(threads=5), part=part, count=5, total=total)
        device.fill(cleared, 0x7F)

    replay = device.record(work)
    replay(20)
    assert replay._graph is not None
    device.fill(cleared)
    replay()
    assert total.get().tolist() == [0, 21, 42, 63, 84]
    assert cleared.get().tolist() == [0x7F] * size


def test_recorded_work_runs_only_when_replayed(device):
    errors, roots = device.upload(np.full((1, 1), 81.0)), device.filled((1, 1), np.float64)

    def work():
        kernel = device.kernel("square_roots", OUTPUT_TYPE="double")
        kernel(LaunchConfig(blocks=1), n=1, errors=errors, roots=roots)
        device.copy_into(errors, roots)
        device.fill(roots)

    replay = device.record(work)
    for expected in (81, 9, 3):
        assert (errors.get(), roots.get()) == (expected, 0)
        replay()


def test_cupy_has_all_that_the_machine_offers(cupy):
    machine = Machine(HOPPER)
    array, stream = machine.empty(1, np.uint8), machine.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    pairs = [
        (machine.cuda, cupy.cuda),
        (machine.cuda.runtime, cupy.cuda.runtime),
        (machine.cuda.nvrtc, cupy.cuda.nvrtc),
        (machine.cuda.Device(0), cupy.cuda.Device),
        (machine.get_default_memory_pool(), cupy.cuda.MemoryPool),
        (stream, cupy.cuda.Stream),
        (stream.record(), cupy.cuda.Event),
        (machine.cuda.memory, cupy.cuda.memory),
        (stream.end_capture(), cupy.cuda.Graph),
        (array, cupy.ndarray),
        (array.data, cupy.cuda.MemoryPointer),
    ]
    missing = {
        name
        for own, real in pairs
        for name in dir(own)
        if name[0] != "_" and not hasattr(real, name)
    }
    assert missing == {"machine", "values", "poisoned", "clock", "device_id"}  # the emulator's own
    for name in (
        "empty",
        "ascontiguousarray",
        "from_dlpack",
        "get_default_memory_pool",
        "RawModule",
    ):
        assert callable(getattr(cupy, name))
    assert hasattr(cupy.RawKernel, "shared_size_bytes")
    assert hasattr(cupy.RawKernel.max_dynamic_shared_size_bytes, "__set__")
