"""What the coordinator needs of any kind of worker, and the queue in front of them."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from bench.store.records import Epoch
from bench.system import user_code
from bench.workers.jobs import Hardware, Job

POLL_SECONDS = 0.2
TRIALS_A_GPU = 4
"""A small network cannot fill a GPU."""


class JobFailed(Exception):
    """One job raised an error. Others can go on."""


class WorkerLost(JobFailed):
    """The process ended while it had the job, which may be the cause."""

    retries = 1


class NodeLost(WorkerLost):
    """The machine left the cluster. That is seldom the job's doing, but one job must not bring down every node."""

    retries = 4


class Pool(Protocol):
    def open(self) -> Hardware:
        """Waits until a worker is ready, and says what it runs on."""

    def slots(self) -> int:
        """How many jobs can run now. It may change."""

    def solo_threads(self) -> int:
        """The threads that a job can use when no other runs."""

    def start(self, ticket: int, job: Job) -> None: ...

    def receive(self, timeout: float) -> list[tuple[int, object]]:
        """By ticket: an `Epoch` of a running job, or its end, which is a result or an exception."""

    def close(self) -> None: ...


@dataclass
class _Order:
    job: Job
    future: Future
    on_epoch: Callable[[Epoch], None] | None
    losses: Counter[type[WorkerLost]] = field(default_factory=Counter)


class Dispatcher:
    """Runs jobs in the order given. A job whose worker is lost is tried again. Futures end inside `wait`."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._tickets = itertools.count()
        self._queued: deque[_Order] = deque()
        self._running: dict[int, _Order] = {}

    @property
    def has_room(self) -> bool:
        return len(self._queued) + len(self._running) < self.pool.slots()

    @property
    def is_idle(self) -> bool:
        return not (self._queued or self._running)

    def submit(self, job: Job, on_epoch: Callable[[Epoch], None] | None = None) -> Future:
        if (blueprint := getattr(job, "blueprint", None)) and (digest := blueprint.params.code_digest):
            job = replace(job, code=user_code.known(digest))
        order = _Order(job, Future(), on_epoch)
        self._queued.append(order)
        self._fill()
        return order.future

    def wait(self) -> None:
        """Until something happens, or a moment has passed."""
        for ticket, message in self.pool.receive(POLL_SECONDS):
            if isinstance(message, Epoch):
                if (order := self._running.get(ticket)) and order.on_epoch:
                    order.on_epoch(message)
                continue
            order = self._running.pop(ticket)
            if isinstance(message, WorkerLost) and order.losses[type(message)] < message.retries:
                order.losses[type(message)] += 1
                self._queued.appendleft(order)
            elif isinstance(message, Exception):
                order.future.set_exception(message)
            else:
                order.future.set_result(message)
        self._fill()

    def finish(self, futures: Iterable[Future]) -> None:
        for future in futures:
            while not future.done():
                self.wait()

    def run(self, job: Job, on_epoch: Callable[[Epoch], None] | None = None) -> Any:
        return self.result(self.submit(job, on_epoch))

    def result(self, future: Future) -> Any:
        self.finish([future])
        return future.result()

    def _fill(self) -> None:
        while self._queued and len(self._running) < self.pool.slots():
            order = self._queued.popleft()
            if order.losses or order.future.set_running_or_notify_cancel():
                ticket = next(self._tickets)
                self._running[ticket] = order
                self.pool.start(ticket, order.job)
