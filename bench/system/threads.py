"""Batches of work on all cores. Pillow and the runtimes release the interpreter's lock, so threads are enough."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from bench.system.processes import usable_cores


def map_batches[Item, Result](
    function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], largest_batch: int
) -> Iterator[Result]:
    """Yield each item's result in order. Only a few batches are under way at once, which bounds the memory."""
    if len(items) <= 1:
        yield from function(items)
        return
    threads = usable_cores()
    size = min(largest_batch, math.ceil(len(items) / threads))
    pending: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for start in range(0, len(items), size):
            pending.append(pool.submit(function, items[start : start + size]))
            if len(pending) > 4 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
    finally:
        pool.shutdown(cancel_futures=True)
