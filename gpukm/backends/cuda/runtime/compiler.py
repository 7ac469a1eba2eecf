"""Compiling kernels with NVRTC, and keeping the cubins on disk. Neither needs a driver."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from gpukm.backends.cuda.runtime import sources
from gpukm.backends.cuda.runtime.sources import Variant

# CuPy's own compile step would add -ftz=true and allow contraction, and both change bytes.
_OPTIONS = ("-std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# The first with cp.async and the shapes of mma.sync that the kernels use.
OLDEST_WITH_MMA = 80
# Only Hopper has wgmma, and only under a target of its own.
WGMMA_ARCHITECTURE = 90


class Compiler:
    """Makes cubins for one architecture, such as 90."""

    def __init__(self, nvrtc: Any, architecture: int) -> None:
        self.nvrtc = nvrtc
        self.architecture = architecture
        self.has_mma = architecture >= OLDEST_WITH_MMA
        self.has_wgmma = architecture == WGMMA_ARCHITECTURE
        self._ahead: dict[Variant, Future[Path]] = {}

    def compile(self, variant: Variant, *extra_options: str) -> tuple[bytes, str]:
        """The cubin and the compiler's log."""
        headers = {
            name.encode(): text.encode() for name, text in sources.headers(variant.source).items()
        }
        program = self.nvrtc.createProgram(
            variant.source, f"{variant.name}.cu", list(headers.values()), list(headers)
        )
        try:
            self.nvrtc.compileProgram(program, [*self._options(variant), *extra_options])
            # CuPy takes the cubin for a string, and drops its last byte, a zero.
            return self.nvrtc.getCUBIN(program) + b"\0", self.nvrtc.getProgramLog(program)
        except self.nvrtc.NVRTCError as error:
            log = self.nvrtc.getProgramLog(program)
            raise RuntimeError(f"NVRTC cannot compile {variant.name}.cu: {error}\n{log}") from error
        finally:
            self.nvrtc.destroyProgram(program)

    def cubin_path(self, variant: Variant) -> Path:
        """A file that holds the cubin, compiled now unless it is in the cache."""
        begun = self._ahead.pop(variant, None)
        return self._stored(variant) if begun is None or begun.cancel() else begun.result()

    def compile_ahead(self, variants: Iterable[Variant], threads: int) -> None:
        """Fill the cache in the background. NVRTC runs without the GIL."""
        pool = ThreadPoolExecutor(threads, "gpukm-nvrtc")
        self._ahead |= {variant: pool.submit(self._stored, variant) for variant in variants}
        pool.shutdown(wait=False)

    def is_cached(self, variant: Variant) -> bool:
        folder = cache_folder()
        return folder is not None and os.access(folder / self._file_name(variant), os.R_OK)

    def _file_name(self, variant: Variant) -> str:
        inputs = (
            self.nvrtc.getVersion(),
            self._options(variant),
            variant.source,
            sources.headers(variant.source),
        )
        return f"{variant.name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}.cubin"

    def _stored(self, variant: Variant) -> Path:
        folder, name = cache_folder(), self._file_name(variant)
        if folder is not None and os.access(folder / name, os.R_OK):
            return folder / name
        cubin, _ = self.compile(variant)
        if folder is not None:
            try:
                return _write_whole(folder / name, cubin)
            except OSError:
                pass  # a read-only or full disk costs only a compilation next time
        return _write_whole(Path(_temporary_folder().name) / name, cubin)

    def _options(self, variant: Variant) -> list[str]:
        target = f"sm_{self.architecture}{'a' if self.has_wgmma else ''}"
        return [f"-arch={target}", *_OPTIONS, *variant.options]


def cache_folder() -> Path | None:
    if chosen := os.environ.get("GPUKM_CACHE_DIR"):
        return Path(chosen) / "cubins"
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpukm" / "cubins"
    except RuntimeError:  # no home folder
        return None


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gpukm-")


def _write_whole(path: Path, content: bytes) -> Path:
    """Write so that other processes see the whole file or none, even after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    return path
