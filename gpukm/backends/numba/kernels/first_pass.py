"""How a search calls the int8 pass: by its address, so that it can be compiled apart, or never."""

from typing import NamedTuple

from gpukm.backends.numba.kernels.bounds import Bounds
from gpukm.backends.numba.kernels.compiling import by_address
from gpukm.backends.numba.kernels.pointers import Float32s, Int32s, Int64s
from gpukm.backends.numba.kernels.screen import Centers, Chunk, Scratch


class Int8Points(NamedTuple):
    """Points of the int16 grid, each rounded again to whole multiples of a step of its own."""

    words: Int32s  # (count, stride), of four columns each
    terms: Float32s  # (TERMS, capacity): see gpukm.backends.numba.int8.rounding
    stride: int
    capacity: int


class Int8Pass(NamedTuple):
    """One thread's operands."""

    address: int  # of the compiled `raise_bounds`; 0 if the search uses int16 alone
    least_centers: int  # a chunk with fewer for each row is left to int16
    most_left: float  # so are all further chunks, once int8 has left this share of its pairs
    counts: Int64s  # the pairs that int8 has scored, and those that it has left to int16
    centers: Int8Points
    bands: Int32s  # their words, transposed
    starts: Int32s  # (blocks, centers.capacity): what each sum starts from
    rows: Int8Points  # room for a chunk


@by_address
def raise_bounds(
    chunk: Chunk,
    centers: Centers,
    bounds: Bounds,
    scratch: Scratch,
    int8: Int8Pass,
    is_first: bool,
    is_dense: bool,
) -> None:
    """Raise the failing lower bounds, or all if `is_dense`. If `is_first`, there are none yet."""
