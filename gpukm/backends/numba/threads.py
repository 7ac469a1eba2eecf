"""Spreading ranges of rows over a pool of threads that run kernels without the GIL.

numba's own parallel layers are not safe under both fork and threads; this pool is.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import wait
from functools import cache, partial
from typing import TypeVar

import numba
from threadpoolctl import LibController, ThreadpoolController

from gpukm.runtime.blas import usual_threads
from gpukm.runtime.cores import allowed_cores, allowed_threads
from gpukm.runtime.pools import Pool

Result = TypeVar("Result")
RangeWork = Callable[[int, int, int], None]  # takes a thread's number, a start and a stop

# Costs are rough nanoseconds on one core. Waking a thread takes tens of microseconds, and a task
# cannot be interrupted.
_LEAST_COST_PER_THREAD = 100_000
_MOST_COST_PER_TASK = 20_000_000


class PerThread(dict[int, Result]):
    """A workspace for each thread number, made on first use by `make(*arguments)`."""

    def __init__(self, make: Callable[..., Result], *arguments: object) -> None:
        self._make = partial(make, *arguments)

    def __missing__(self, thread: int) -> Result:
        return self.setdefault(thread, self._make())


def thread_limit() -> int:
    """The cores this process may use, or fewer if the environment or threadpoolctl says so."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    available: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if available == numba.config.NUMBA_DEFAULT_NUM_THREADS:  # type: ignore[attr-defined]
        available = min(available, allowed_cores())  # numba does not know a container's quota
    if granted := allowed_threads.get():
        return min(available, granted)
    if requested.isdecimal():
        available = min(available, int(requested) or available)
    libraries = _threaded_libraries("sklearn" in sys.modules or "torch" in sys.modules)
    return min([available, *(usual_threads(library) or available for library in libraries)])


@cache
def _threaded_libraries(has_openmp: bool) -> list[LibController]:
    """Those that `threadpool_limits` acts on. Finding them is slow, so it is done twice at most.

    A BLAS that its own variable limits is left out: that limit is meant for it alone.
    """
    return [
        library
        for library in ThreadpoolController().lib_controllers
        if f"{library.internal_api.upper()}_NUM_THREADS" not in os.environ
    ]


def threads_for(cost: float) -> int:
    wanted = int(cost // _LEAST_COST_PER_THREAD)
    return 1 if wanted < 2 else min(wanted, thread_limit())


@cache
def _pool() -> Pool:
    """Threads start only when they are needed, so the size is just an upper bound."""
    return Pool(max(thread_limit(), os.cpu_count() or 1), "gpukm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(
    work: Callable[[int, int, int], Result], count: int, cost_each: float, step: int = 1
) -> list[Result]:
    """Cover range(count) with calls of `work(thread, start, stop)`; return their results in order.

    Ranges start at multiples of `step`, and shrink towards the end so that threads finish together.
    Calls with the same thread number never overlap.
    """
    if count * cost_each < 2 * _LEAST_COST_PER_THREAD:
        return [work(0, 0, count)]
    threads = threads_for(count * cost_each)
    ranges, start = [], 0
    while start < count:
        size = _MOST_COST_PER_TASK / cost_each
        if threads > 1:
            size = min(
                size, max((count - start) / (2 * threads), _LEAST_COST_PER_THREAD / cost_each)
            )
        stop = min(start + max(int(size) // step, 1) * step, count)
        ranges.append((start, stop))
        start = stop
    if threads == 1:
        return [work(0, *each) for each in ranges]

    results: dict[int, Result] = {}
    queue = iter(ranges)

    def drain(thread: int) -> None:
        for start, stop in queue:
            results[start] = work(thread, start, stop)

    helpers = [_pool().submit(drain, thread) for thread in range(1, min(threads, len(ranges)))]
    try:
        drain(0)
    finally:
        ranges.clear()  # after an error or Ctrl-C, the others stop at their next range
        running = [helper for helper in helpers if not helper.cancel()]
        wait(running)
    for helper in running:
        helper.result()
    return [results[start] for start in sorted(results)]
