"""Importing this loads all that a worker needs. A fork server does it once for all workers."""

import gc

# The collector would walk torch's million objects again and again, and unshare their pages after a fork.
gc.disable()
from bench.workers.execute import Worker  # noqa: E402

gc.freeze()
gc.enable()

__all__ = ["Worker"]
