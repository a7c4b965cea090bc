"""Programs that a test starts on loopback, and stops with all their children."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def python(*arguments, cwd=ROOT, **options):
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=cwd, text=True, **options) as program:
        try:
            yield program
        finally:
            if program.poll() is None:
                first = psutil.Process(program.pid)
                family = [first, *first.children(recursive=True)]
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                wait_until(lambda: all(map(has_ended, family)))


@contextmanager
def serving(port, *arguments, **options):
    """Yields once the program answers on the port."""
    with python(*arguments, "--port", port, **options) as program:

        def answers():
            assert program.poll() is None, "the server ended"
            with suppress(requests.RequestException):
                return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok

        wait_until(answers)
        yield program
