"""A running study on the screen: live on a terminal, and as plain lines elsewhere."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from bench.config.spec import AimSpec, Metric
from bench.report.bars import plain_progress
from bench.report.notes import words
from bench.search.leaders import Leaders
from bench.search.watcher import Watcher
from bench.store.notes import Note
from bench.store.records import Trial
from bench.system.notation import METRIC_NAMES

LEADERS_SHOWN, RUNNING_SHOWN = 5, 6


@contextmanager
def displayed(console: Console) -> Iterator[Watcher]:
    if console.is_terminal and not console.quiet:
        with Live(display := LiveDisplay(console), console=console, refresh_per_second=3, transient=True):
            yield display
    else:
        yield PlainDisplay(console)


class PlainDisplay(Watcher):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._progress = console, plain_progress(console)
        self._metric: Metric = "f1"
        self._deadline = math.inf

    def progress(self, activity: str, done: int, total: int) -> None:
        self._progress(activity, done, total)

    def tell(self, remark: Note) -> None:
        self.say(words(remark))

    def say(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def searching(self, stored: list[Trial], metric: Metric, deadline: float, target: int | None) -> None:
        self._metric, self._deadline = metric, deadline
        if stored:
            self.say(f"Going on from {len(stored):,} stored trials.")

    def trial_ended(self, trial: Trial) -> None:
        parts = [f"{trial.baseline or f'Trial {trial.number}'} {trial.state.replace('_', ' ')}"]
        parts.append(
            f"{trial.params.architecture}, {len(trial.history)} of {trial.params.rounds} epochs"
            if trial.history
            else trial.params.architecture
        )
        if trial.promoted_from is not None:
            parts[0] += f", promoted from {trial.promoted_from}"
        if trial.scores and trial.timing:
            score = f"{METRIC_NAMES[self._metric]} {trial.scores.of(self._metric):.2%}"
            parts.append(f"loss {trial.loss:.4f}, {score}, {trial.timing.train_seconds:.1f} s")
        self.say(" | ".join(filter(None, [*parts, trial.error, self._time_left()])))

    def _time_left(self) -> str:
        seconds = self._deadline - time.time()
        return f"{seconds // 60:.0f}:{int(seconds % 60):02} left" if 0 < seconds < math.inf else ""


class LiveDisplay(PlainDisplay):
    """Drawn by rich's thread, so each change replaces a whole value."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._activity, self._began = ("Starting", 0, 0), time.time()
        self._ended, self._target, self._is_searching = 0, 0, False
        self._running: dict[int, str] = {}
        self._all, self._leaders = Leaders(AimSpec.model_validate({})), list[Trial]()

    def progress(self, activity: str, done: int, total: int) -> None:
        self._activity = activity, done, total

    def searching(self, stored: list[Trial], metric: Metric, deadline: float, target: int | None) -> None:
        super().searching(stored, metric, deadline, target)
        self._target, self._is_searching, self._activity = target or 0, True, ("", 0, 0)
        self._count(stored)

    def training(self, number: int, architecture: str, epoch: int, epochs: int) -> None:
        self._running = self._running | {number: f"Trial {number}: epoch {epoch} of {epochs}, {architecture}"}

    def trial_ended(self, trial: Trial) -> None:
        self._running = {number: line for number, line in self._running.items() if number != trial.number}
        self._count([trial])
        if trial.state == "failed":
            super().trial_ended(trial)

    def _count(self, trials: list[Trial]) -> None:
        for trial in trials:
            self._ended += trial.counts
            self._all.observe(trial)
        self._leaders = self._all.ranked()[:LEADERS_SHOWN]

    def __rich__(self) -> RenderableType:
        bars = Table.grid(Column(width=24), Column(no_wrap=True), padding=(0, 1))
        if self._is_searching:
            timed = self._deadline < math.inf
            done, total = (
                (time.time() - self._began, self._deadline - self._began) if timed else (self._ended, self._target)
            )
            trials = f"{self._ended:,} of {self._target:,} trials" if self._target else f"{self._ended:,} trials"
            bars.add_row(ProgressBar(total, done), ", ".join(filter(None, [trials, self._time_left()])))
        activity, done, total = self._activity
        if activity and not 0 < total <= done:
            bars.add_row(
                ProgressBar(total or None, done), Text(f"{activity}: {done:,} of {total:,}" if total else activity)
            )
        running = [Text(line, "dim", no_wrap=True) for line in list(self._running.values())[:RUNNING_SHOWN]]
        return Group(bars, *running, *([self._leader_table()] if self._leaders else []))

    def _leader_table(self) -> Table:
        numbers = (
            Column(title, justify="right", no_wrap=True) for title in ("Loss", METRIC_NAMES[self._metric], "Params")
        )
        table = Table("Leaders on the validation split", *numbers, box=None, padding=(0, 2, 0, 0))
        for trial in self._leaders:
            score = trial.scores.of(self._metric) if trial.scores else 0
            table.add_row(
                Text(trial.params.architecture), f"{trial.loss:.4f}", f"{score:.2%}", f"{trial.parameter_count:,}"
            )
        return table
