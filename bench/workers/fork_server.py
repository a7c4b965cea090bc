"""What the fork server imports, and no other process."""

import atexit
import os

import bench.workers.preload  # noqa: F401

# Its frozen objects are never freed, which the bindings in torch's CUDA build would report as leaks at a normal exit.
atexit.register(os._exit, 0)
