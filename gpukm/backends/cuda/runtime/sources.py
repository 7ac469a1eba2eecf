"""The kernels' source files, and what the host reads from them."""

import re
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpukm.backends.base import type_name

# What the kernels call each element type, in the order of ROW_TYPES.
C_TYPES = {
    "float64": "double", "float32": "float", "float16": "Half", "bfloat16": "BFloat",
    "int8": "i8", "uint8": "u8", "int16": "i16", "uint16": "u16",
    "int32": "int", "uint32": "u32", "int64": "i64", "uint64": "u64",
}  # fmt: skip


class Variant(NamedTuple):
    """One compilation of a kernel, which has the name of its file."""

    name: str
    macros: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, name: str, **macros: object) -> "Variant":
        return cls(name, tuple((key, str(value)) for key, value in sorted(macros.items())))

    @property
    def source(self) -> str:
        return texts()[f"{self.name}.cu"]

    @property
    def options(self) -> list[str]:
        return [f"-D{key}={value}" for key, value in self.macros]


def _root() -> Traversable:
    checkout = Path(__file__).parents[4] / "kernels"
    return checkout if (checkout / "include" / "ptx.cuh").is_file() else files("gpukm.kernels")


def kernels_in(folder: str) -> list[str]:
    names = (file.name for file in (_root() / folder).iterdir())
    return sorted(name.removesuffix(".cu") for name in names if name.endswith(".cu"))


@cache
def texts() -> dict[str, str]:
    """Every kernel and header, by file name."""
    root = _root()
    folders = [folder for folder in root.iterdir() if folder.is_dir()]
    found = [f for folder in folders for f in folder.iterdir() if f.name.endswith((".cu", ".cuh"))]
    by_name = {file.name: file.read_text(encoding="utf-8") for file in found}
    if len(by_name) < len(found):
        raise RuntimeError(f"Two kernel files in {root} have the same name")
    return dict(sorted(by_name.items()))


def headers(source: str) -> dict[str, str]:
    """Those that this text includes, directly or not."""
    found: dict[str, str] = {}
    pending = [source]
    while pending:
        for name in re.findall(r'^#include "(.*)"', pending.pop(), re.M):
            if name not in found:
                found[name] = texts()[name]
                pending.append(found[name])
    return found


@cache
def constant(name: str) -> int:
    """A size that the kernels define, so that the host keeps no copy of it."""
    (value,) = re.findall(rf"\nconstexpr int {name} = (\d+);", "".join(texts().values()))
    return int(value)


def wide_type(row_type: np.dtype) -> np.dtype:
    """The type that kernels normalize rows in: float32 where that holds every value."""
    return np.dtype(np.float32 if row_type.itemsize <= 2 or row_type == np.float32 else np.float64)


def c_type(dtype: np.dtype) -> str:
    return C_TYPES[type_name(dtype)]


def row_macros(row_type: np.dtype) -> dict[str, str]:
    return {"ROW_TYPE": c_type(row_type), "WIDE_TYPE": c_type(wide_type(row_type))}
