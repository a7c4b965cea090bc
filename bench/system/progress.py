"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the units done, and their total (0 when unknown)."""


def no_progress(activity: str, done: int, total: int) -> None:
    """The `Progress` of a caller that does not watch."""
