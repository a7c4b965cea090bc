"""Worker processes on this machine: one a core, or several a GPU."""

import multiprocessing
import multiprocessing.connection
import sys
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from bench.store.records import Epoch
from bench.system.array_file import ArrayFile
from bench.system.errors import UserError
from bench.system.processes import follow_parent, start_fork_server, start_process, usable_cores, usable_memory
from bench.workers.jobs import DescribeHardware, Hardware, Job
from bench.workers.pool import TRIALS_A_GPU, JobFailed, WorkerLost

BYTES_A_WORKER = 2**30
# On Linux the workers share one import of torch. Elsewhere forking is unsafe or absent.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


@dataclass
class _Seat:
    slot: int
    process: multiprocessing.Process
    connection: Connection
    ticket: int | None = None


class LocalPool:
    def __init__(self, workers: int | None, device: str, precision: str) -> None:
        """Returns at once. torch loads meanwhile, while the caller reads the data."""
        self._chosen = workers is not None
        self._count = workers or max(1, min(usable_cores(), usable_memory() // BYTES_A_WORKER))
        self._settings = device, precision
        self._seats: list[_Seat] = []
        if START_METHOD == "forkserver":
            start_fork_server(["bench.workers.preload"])
        else:
            self._seats = [self._seat(slot) for slot in range(self._count)]

    def open(self) -> Hardware:
        self._seats = self._seats or [self._seat(0)]
        self.start(0, DescribeHardware())
        while not (messages := self.receive(1)):
            pass
        hardware = messages[0][1]
        if isinstance(hardware, JobFailed):
            raise UserError(f"A worker could not start ({hardware}): check that `import torch` works in this Python.")
        if isinstance(hardware, Exception):
            raise hardware
        assert isinstance(hardware, Hardware)
        if hardware.gpus and not self._chosen:
            self._count = min(self._count, TRIALS_A_GPU * hardware.gpus)
        while len(self._seats) > self._count:
            _stop(self._seats.pop())
        self._seats += [self._seat(slot) for slot in range(len(self._seats), self._count)]
        return hardware

    def slots(self) -> int:
        return self._count

    def solo_threads(self) -> int:
        return min(self._count, usable_cores())

    def start(self, ticket: int, job: Job) -> None:
        seat = next(seat for seat in self._seats if seat.ticket is None)
        seat.ticket = ticket
        # `receive` finds out if the worker has died.
        with suppress(OSError):
            seat.connection.send(job)

    def receive(self, timeout: float) -> list[tuple[int, object]]:
        ready = multiprocessing.connection.wait([seat.connection for seat in self._seats], timeout)
        messages: list[tuple[int, object]] = []
        for seat in [seat for seat in self._seats if seat.connection in ready]:
            try:
                message = seat.connection.recv()
            except EOFError, OSError:
                _stop(seat)
                self._seats[seat.slot] = self._seat(seat.slot)
                message = WorkerLost(f"Its worker ended with status {seat.process.exitcode}; memory may have run out.")
            if seat.ticket is not None:
                messages.append((seat.ticket, message))
            if not isinstance(message, Epoch):
                seat.ticket = None
        return messages

    def close(self) -> None:
        while self._seats:
            _stop(self._seats.pop())

    def _seat(self, slot: int) -> _Seat:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            return _Seat(slot, start_process(_serve, theirs, *self._settings, slot, method=START_METHOD), ours)


def _stop(seat: _Seat) -> None:
    seat.process.kill()
    seat.process.join()
    seat.connection.close()


def _serve(connection: Connection, device: str, precision: str, slot: int) -> None:
    follow_parent()
    from bench.workers.preload import Worker

    worker = Worker(device, precision, slot)
    with suppress(EOFError, OSError):
        while True:
            connection.send(worker.run(connection.recv(), ArrayFile.open_for_batches, connection.send))
