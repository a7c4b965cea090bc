"""Workers on a Ray cluster, through Ray Core: one actor a core, or several a GPU. No file system is shared."""

import logging
import os
import socket
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bench.store.records import Epoch
from bench.system.array_file import ArrayFile
from bench.system.errors import UserError
from bench.workers.jobs import DescribeHardware, Hardware, Job
from bench.workers.pool import TRIALS_A_GPU, NodeLost, WorkerLost

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from bench.workers.cluster_actor import ClusterActor
except ImportError:
    raise UserError('--ray needs Ray: install this package with its extra, as in pip install ".[ray]".') from None

CONNECT_SECONDS = 4
SECONDS_BETWEEN_ROLL_CALLS = 1
SECONDS_FOR_STRAGGLERS = 5
MOST_SECONDS_WITHOUT_WORKERS = 120


@dataclass(eq=False)
class _Seat:
    node: str
    actor: Any
    stream: Any = None
    """The messages of the job that it is running."""
    ticket: int | None = None
    hardware: Hardware | None = None
    """None until it has started."""


class RayPool:
    def __init__(self, address: str, workers: int | None, device: str, precision: str) -> None:
        if "://" in address:
            raise UserError("--ray takes the head's HOST:PORT, or auto, and runs on a machine of the cluster.")
        self._address, self._most, self._device, self._precision = address, workers, device, precision
        self._seats: list[_Seat] = []
        self._shipped: dict[Any, tuple[int, Any]] = {}
        self._last_roll_call, self._last_staffed = 0.0, time.monotonic()
        self._start_failure = "no node has a free CPU" + " and GPU" * (device == "cuda")
        self._is_connected = False

    def open(self) -> Hardware:
        self._connect()
        self._last_staffed = time.monotonic()
        while not self._ready():
            self.receive(0.2)
        latest = time.monotonic() + SECONDS_FOR_STRAGGLERS
        while len(self._ready()) < len(self._seats) and time.monotonic() < latest:
            self.receive(0.2)
        return next(seat.hardware for seat in self._ready() if seat.hardware)

    def slots(self) -> int:
        return len(self._ready())

    def solo_threads(self) -> int:
        ready = self._ready()
        return max(1, sum(seat.node == ready[0].node for seat in ready))

    def start(self, ticket: int, job: Job) -> None:
        # A job that runs alone gets the first seat, so every ranked latency is measured on one device.
        seat = next(seat for seat in self._ready() if seat.stream is None)
        arrays = {file: self._ship(file) for file in vars(job).values() if isinstance(file, ArrayFile)}
        seat.ticket, seat.stream = ticket, seat.actor.run.remote(job, arrays)

    def receive(self, timeout: float) -> list[tuple[int, object]]:
        self._call_roll()
        busy = [seat for seat in self._seats if seat.stream is not None]
        if not busy:
            time.sleep(timeout)
            return []
        streams = [seat.stream for seat in busy]
        ray.wait(streams, timeout=timeout)
        ready, _ = ray.wait(streams, num_returns=len(streams), timeout=0)
        messages: list[tuple[int, object]] = []
        for seat in (seat for seat in busy if seat.stream in ready):
            message = self._read(seat)
            if seat.ticket is not None:
                messages.append((seat.ticket, message))
            elif isinstance(message, Hardware):
                seat.hardware = message
            elif isinstance(message, UserError):
                raise message
            else:
                self._start_failure = str(message)
            if not isinstance(message, Epoch):
                seat.stream = seat.ticket = None
        return messages

    def close(self) -> None:
        while self._seats:
            self._dismiss(self._seats[0])
        self._shipped.clear()
        if self._is_connected:
            self._is_connected = False
            ray.shutdown()

    def _connect(self) -> None:
        if ray.is_initialized():
            return
        try:
            if self._address != "auto":
                # Ray itself would go on trying for minutes.
                host, _, port = self._address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
            ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UserError(
                f"Cannot join the Ray cluster at {self._address} ({str(error).strip().splitlines()[0][:120]}): "
                "check HOST:PORT, RAY_AUTH_MODE and the token, and run on a machine of the cluster."
            ) from error
        self._is_connected = True

    def _ready(self) -> list[_Seat]:
        return [seat for seat in self._seats if seat.hardware]

    def _read(self, seat: _Seat) -> object:
        try:
            return ray.get(next(seat.stream))[0]
        except (ray.exceptions.RayError, StopIteration) as error:
            self._dismiss(seat)
            if not _is_up(seat.node):
                # Or the job's next try could go to one of them.
                for idle in [other for other in self._seats if other.node == seat.node and other.stream is None]:
                    self._dismiss(idle)
                return NodeLost("Its node left the cluster.")
            cause = "is the package installed there?" if "ModuleNotFoundError" in str(error) else type(error).__name__
            return WorkerLost(f"Its worker was lost ({cause}).")

    def _dismiss(self, seat: _Seat) -> None:
        ray.kill(seat.actor)
        self._seats.remove(seat)

    def _call_roll(self) -> None:
        """Seats workers on the nodes that have joined, and forgets the idle ones of nodes that have left."""
        now = time.monotonic()
        if self._ready():
            self._last_staffed = now
        elif now - self._last_staffed > MOST_SECONDS_WITHOUT_WORKERS:
            raise UserError(f"The Ray cluster has no worker ({self._start_failure}): mend that, and run again.")
        if now - self._last_roll_call < SECONDS_BETWEEN_ROLL_CALLS:
            return
        self._last_roll_call = now
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        self._seats = [seat for seat in self._seats if seat.node in nodes or seat.stream is not None]
        seated = Counter(seat.node for seat in self._seats)
        for node, resources in sorted(nodes.items(), key=lambda item: -item[1].get("GPU", 0)):
            gpus = int(resources.get("GPU", 0)) if self._device in ("auto", "cuda") else 0
            places = int(resources.get("CPU", 0))
            if gpus or self._device == "cuda":
                places = min(places, TRIALS_A_GPU * gpus)
            for _ in range(seated[node], places):
                if len(self._seats) != self._most:
                    self._seats.append(self._seat(node, 1 / TRIALS_A_GPU if gpus else 0))

    def _seat(self, node: str, gpus: float) -> _Seat:
        where = NodeAffinitySchedulingStrategy(node, soft=False)
        actor_class = ray.remote(ClusterActor).options(num_cpus=1, num_gpus=gpus, scheduling_strategy=where)
        actor: Any = actor_class.remote("cpu" if self._device == "auto" and not gpus else self._device, self._precision)
        return _Seat(node, actor, actor.run.remote(DescribeHardware(), {}))

    def _ship(self, file: ArrayFile) -> Any:
        """Ray copies an object to a node once, and all workers there read that copy."""
        if self._shipped.get(file.path, (None,))[0] != file.version:
            self._shipped[file.path] = file.version, ray.put(file.pack())
        return self._shipped[file.path][1]


def _is_up(node_id: str) -> bool:
    """Ray lists a killed node as alive until it has missed several health checks, so its own port is tried too."""
    for node in ray.nodes():
        if node["NodeID"] == node_id and node["Alive"]:
            with suppress(OSError):
                socket.create_connection((node["NodeManagerAddress"], node["NodeManagerPort"]), CONNECT_SECONDS).close()
                return True
    return False
