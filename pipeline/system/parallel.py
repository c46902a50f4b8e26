"""Ordered, bounded parallelism, for work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

_QUEUED_CALLS_PER_THREAD = 4


class OrderedPool(Generic[ResultT]):
    """Runs functions on `thread_count` threads, and returns their results in submission order."""

    def __init__(self, thread_count: int) -> None:
        self._executor = ThreadPoolExecutor(thread_count) if thread_count > 1 else None
        self._max_queued_count = _QUEUED_CALLS_PER_THREAD * thread_count
        self._futures: deque[Future[ResultT]] = deque()

    def submit_call(self, function: Callable[[], ResultT]) -> list[ResultT]:
        """Queue a call. If the queue is then full, wait for the oldest result and return it."""
        if self._executor is None:
            return [function()]
        self._futures.append(self._executor.submit(function))
        is_full = len(self._futures) >= self._max_queued_count
        return [self._futures.popleft().result()] if is_full else []

    def drain_results(self) -> Iterator[ResultT]:
        """Yield the remaining results."""
        while self._futures:
            yield self._futures.popleft().result()

    def close(self) -> None:
        """Cancel the queued calls, and wait for the running ones."""
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


def map_in_order(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], thread_count: int
) -> Iterator[ResultT]:
    """Yield what `map` yields and raise what it raises, calling `function` on several threads.

    Unlike `Executor.map`, it reads only a few items ahead, so `items` may be a whole video.
    """
    iterator = iter(items)
    with closing(OrderedPool[ResultT](thread_count)) as pool:
        while True:
            try:
                item = next(iterator)
            except Exception as exception:
                yield from pool.drain_results()
                if isinstance(exception, StopIteration):
                    return
                raise
            yield from pool.submit_call(partial(function, item))
