"""Runs the kernels' own source on the CPU, behind the backend's own launch code.

It exists to check kernels where there is no GPU. It is no backend, and its timings mean nothing.
"""

import pytest

from gpukm.backends.cuda.runtime import compiler, discovery, graphs
from tests.backends.emulator import build
from tests.backends.emulator.machine import HOPPER, Machine


def _graph_of(machine, steps):
    stream = machine.cuda.get_current_stream()
    stream.begin_capture()
    for step in steps:
        step()
    return stream.end_capture().launch


def install(monkeypatch, machine):
    """Make `backend="cuda"` mean this machine: it replaces CuPy, and g++ replaces NVRTC."""
    if not build.available():
        pytest.skip("the emulator needs Linux and g++")
    monkeypatch.setattr(discovery, "import_cupy", lambda: machine)
    monkeypatch.setattr(
        compiler.Compiler,
        "cubin_path",
        lambda _, variant: build.kernel_library(variant.name, variant.source, variant.options),
    )
    monkeypatch.setattr(compiler.Compiler, "is_cached", lambda *_: True)
    monkeypatch.setattr(graphs, "graph_of", _graph_of)
    return machine


# One for all the shared tests, which would otherwise load and probe the kernels again and again.
SHARED_MACHINE = Machine(HOPPER)
