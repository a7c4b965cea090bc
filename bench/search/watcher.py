"""What a study tells whoever watches it."""

from bench.config.spec import Metric
from bench.store.notes import Note
from bench.store.records import Trial


class Watcher:
    """Keeps the notes, and ignores the rest. A display overrides what it shows."""

    def __init__(self) -> None:
        self.notes: list[Note] = []

    def note(self, remark: Note) -> None:
        """For now, and for the report."""
        self.notes.append(remark)
        self.tell(remark)

    def tell(self, remark: Note) -> None:
        """For now only."""

    def progress(self, activity: str, done: int, total: int) -> None:
        """A `Progress`."""

    def say(self, text: str) -> None:
        """A sentence for the user. It may hold their file names, so it is not markup."""

    def searching(self, stored: list[Trial], metric: Metric, deadline: float, target: int | None) -> None:
        """The search begins. `deadline` is the whole command's, in Unix time, and infinite under `--trials`."""

    def training(self, number: int, architecture: str, epoch: int, epochs: int) -> None:
        """A trial has begun, or has ended this epoch."""

    def trial_ended(self, trial: Trial) -> None:
        """It is stored."""
