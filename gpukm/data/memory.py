"""Memory limits, and what a job needs under one whatever its number of rows."""

import math
import re
from numbers import Real
from typing import Any

_PREFIXES = "KMGTP"
_SIZE = re.compile(rf"\s*(\d+\.?\d*|\.\d+)\s*(?:([{_PREFIXES}])(I?))?B?\s*")
_WORKSPACE_BYTES = 4 * 2**20
# For each coordinate of a center: its float64 value, the one before, and the rounded forms.
_BYTES_OF_A_POSITION = 32
_BYTES_OF_A_LIMB = 16  # in the run's sums, and in those of a pass over streamed rows

_CORESET_ROWS_PER_CENTER = 64, 4  # as a rule, and at least
_CORESET_ROWS_AT_LEAST = 4096
_CORESET_VALUES = 2**26
_CORESET_VALUES_PER_CENTER = 2**20
_CORESET_VALUES_BESIDE_A_ROW = 100  # seeding's lists of pairs
_MOST_LEAVES_PER_CENTER, _LEAF_VALUES, _TREE_WORKSPACE_BYTES = 6, 40, 8 * 2**20
# From all of these on, a tree finds as good a start as k-means++ and the search, and sooner.
_TREE_CENTERS, _TREE_COLUMNS, _TREE_ROWS_PER_CENTER = 128, 16, 24
_BYTES_OF_A_FITTED_LEAF = 60  # for each coordinate; one parent may have nearly all leaves
# Rows wider than this are represented by their sketches, which are made from parts of this size.
_MOST_COLUMNS_UNSKETCHED, SKETCH_WIDTH, PART_VALUES = 4096, 512, 2**20


class MemoryLimitError(ValueError):
    """Not even streaming fits the memory allowed."""


def parse_bytes(limit: Any) -> int | None:
    """Bytes from a number, or from text such as "2GB" (2e9) or "2GiB" (2^31)."""
    if limit is None:
        return None
    size = None
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit.upper())):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** (_PREFIXES.find(prefix or "?") + 1)
    elif isinstance(limit, Real):
        size = float(limit)
    if size is None or not 1 <= size < 2**63:
        raise ValueError(
            f"memory_limit must be a number of bytes or text like '2GB', not {limit!r}"
        )
    return int(size)


def describe_bytes(size: int) -> str:
    """Rounded up, in a form that `parse_bytes` reads."""
    return f"{-(-size // 10**6)}MB" if size < 10**10 else f"{-(-size // 10**9)}GB"


def coreset_width(width: int) -> int:
    return width if width <= _MOST_COLUMNS_UNSKETCHED else SKETCH_WIDTH


def coreset_rows(k: int, width: int) -> int:
    """The rows in a seeding coreset. No limit may change it, for that would change the result."""
    usual, least = (k * each for each in _CORESET_ROWS_PER_CENTER)
    affordable = _CORESET_VALUES // (width + _CORESET_VALUES_BESIDE_A_ROW)
    # A sample of wide rows stays in proportion to the centers.
    in_proportion = max(k, 8) * _CORESET_VALUES_PER_CENTER // width
    return max(least, min(in_proportion, max(_CORESET_ROWS_AT_LEAST, min(usual, affordable))))


def is_its_own_coreset(n_rows: int, k: int, width: int) -> bool:
    """A sample of more than half the rows would add noise and save little."""
    return n_rows <= 2 * coreset_rows(k, width)


def has_tree_on_coreset(rows: int, k: int, width: int) -> bool:
    """Whether a tree seeds the default fit on a coreset of this shape."""
    return k >= _TREE_CENTERS and width >= _TREE_COLUMNS and rows >= _TREE_ROWS_PER_CENTER * k


def usual_limbs(item_size: int, is_weighted: bool) -> int:
    """The limbs of an exact sum, unless a column spans very many orders of magnitude."""
    return (2 if item_size <= 4 else 3) + 2 * is_weighted


def center_bytes(k: int, width: int, limbs: int, spherical: bool = False) -> int:
    """The centers' state. Without limbs, that of a pass which moves no center."""
    for_directions = _BYTES_OF_A_POSITION // 2 * (spherical and limbs > 0)
    return (_BYTES_OF_A_POSITION + for_directions + _BYTES_OF_A_LIMB * limbs) * k * (width + 8)


def fixed_bytes(k: int, width: int, limbs: int = 0, spherical: bool = False) -> int:
    """The centers' state and the workspace."""
    return _WORKSPACE_BYTES + center_bytes(k, width, limbs, spherical)


def seeding_bytes(n_rows: int, k: int, width: int, item_size: int) -> int:
    """The coreset with its rounded copy and its lists, or as many rows for mini-batches."""
    rows = n_rows if is_its_own_coreset(n_rows, k, width) else coreset_rows(k, width)
    plain = rows * width * item_size + seeding_screen_bytes(rows, width)
    if coreset_width(width) == width:
        leaves = has_tree_on_coreset(rows, k, width) * seeding_leaves(rows, k, width)
        return max(plain, (rows * item_size + leaves * _BYTES_OF_A_FITTED_LEAF) * width)
    return max(plain, 24 * PART_VALUES + seeding_bytes(n_rows, k, SKETCH_WIDTH, 8))


def seeding_leaves(n_rows: int, k: int, width: int) -> int:
    """The leaves of a tree that seeds k centers. Finding their neighbors costs less than a pass."""
    affordable = min(math.isqrt(n_rows * k // 2), _CORESET_VALUES // (width + _LEAF_VALUES))
    return max(k, min(_MOST_LEAVES_PER_CENTER * k, n_rows // 2, affordable))


def tree_seeding_bytes(n_rows: int, k: int, width: int) -> int:
    """Those leaves in their own type, in float64 and rounded, with their lists of neighbors."""
    leaves = seeding_leaves(n_rows, k, width)
    return _TREE_WORKSPACE_BYTES + 16 * leaves * (width + _LEAF_VALUES) * (leaves > k)


def seeding_screen_bytes(rows: int, width: int) -> int:
    return rows * (2 * width + 4 * _CORESET_VALUES_BESIDE_A_ROW)
