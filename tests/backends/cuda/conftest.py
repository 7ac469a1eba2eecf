import pytest

from gpukm.backends.dispatch import open_backend
from tests.backends import emulator
from tests.backends.emulator.machine import HOPPER, Machine


@pytest.fixture
def emulate(monkeypatch):
    """Opens the cuda backend on a fresh emulated machine, which is `backend.device.cupy`."""

    def start(card=HOPPER):
        emulator.install(monkeypatch, Machine(card))
        return open_backend("cuda")

    return start


@pytest.fixture
def alter_source(monkeypatch):
    """Replaces a piece of a kernel or header, for machines that start afterwards.

    Naming the kernels that should see a header's change saves building all the others again.
    """
    from gpukm.backends.cuda.runtime import sources

    def alter(file, old, new, *kernels):
        texts, headers = sources.texts(), sources.headers
        assert texts[file].count(old) == 1
        altered = {file: texts[file].replace(old, new)}
        changes = {texts[f"{name}.cu"]: altered for name in kernels}
        monkeypatch.setattr(sources, "headers", lambda text: headers(text) | changes.get(text, {}))
        if not kernels:
            monkeypatch.setitem(texts, file, altered[file])

    return alter


@pytest.fixture
def cupy():
    """The real CuPy, which imports and compiles without a driver."""
    return pytest.importorskip("cupy")


@pytest.fixture(autouse=True)
def bounds_at_any_size(monkeypatch):
    """The tests of other folders cover small problems without bounds."""
    monkeypatch.setattr("gpukm.backends.cuda.kmeans.routes.FEWEST_PRODUCTS_FOR_BOUNDS", 0)
