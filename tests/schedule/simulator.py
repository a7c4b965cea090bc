"""A study on a fake clock and pool, with made-up networks. Every decision is the real planner's."""

import heapq
import math
import random
from dataclasses import dataclass, field

from bench.schedule.budget import solo_speed
from bench.schedule.evidence import FinalsPlan, Quote, Standing, Tried
from bench.schedule.planner import Planner

TEST_SECONDS = 0.3


@dataclass
class Simulation:
    seconds: float
    workers: int
    losses: dict[str, float] = field(default_factory=lambda: {"cnn": 0.3, "heads": 0.4})
    """Each family's least."""
    slowness: float = 1.0
    """How many times longer all work takes than was predicted."""
    pause: tuple[float, float] = (math.inf, 0)
    """When the machine sleeps, as a share of the time, and for what share."""
    spent_before: float = 0.0

    now: float = 0.0
    promotions: int = 0
    finals: FinalsPlan | None = None
    """If they were held to the end."""
    last_fit: float = 0.0

    def run(self):
        self.planner = Planner(self.seconds * self.workers, self.workers, self.workers, spent_before=self.spent_before)
        self.standings = {name: Standing(name, 1 if name == "cnn" else 0.15, name == "cnn") for name in self.losses}
        self._quotes, self._random = {}, random.Random(0)
        self._search()
        quotes = self._candidates()
        plan = self.planner.finals(quotes, self.left)
        limit = self.planner.finals_limit(plan, self.left)
        self.finals = plan if plan.finalists and plan.seconds * self.slowness <= limit else None
        self._wait(min(plan.seconds * self.slowness, limit))
        quotes = plan.finalists if self.finals else quotes[:1]
        wanted = quotes[0].last_fit * self.slowness / solo_speed(self.workers)
        self.last_fit = min(wanted, self.planner.last_fit_limit(quotes, self.left))
        self._wait(self.last_fit)
        self._wait(self.slowness * sum(quote.least_test / self.workers + quote.files for quote in quotes))
        return self

    @property
    def left(self):
        return self.seconds - self.now

    def _wait(self, seconds):
        start, length = (share * self.seconds for share in self.pause)
        self.now += seconds + length * (self.now <= start < self.now + seconds)

    def _candidates(self):
        ranked = sorted(self._quotes.values(), key=lambda quote: quote.loss)
        rivals = [quote for quote in ranked if quote.is_elastic != ranked[0].is_elastic][:1]
        return list(dict.fromkeys([*ranked[:1], *rivals, *ranked[:12]]))

    def _search(self):
        running, qualities, end = [], [], self.seconds
        while True:
            while len(running) < self.workers and self.now < end:
                if not (step := next(self.planner.next_steps([*self.standings.values()], end - self.now), None)):
                    break
                standing, number = self.standings[step.family], len(qualities)
                # Heads are cheap, but their features grow with the budget.
                seconds = self.planner.rungs[step.rung] / (1 if standing.has_rungs else 4)
                qualities.append(self._random.random() if step.promotes is None else qualities[step.promotes])
                if step.promotes is not None:
                    self.promotions += 1
                    standing.tried[step.promotes] = standing.tried[step.promotes]._replace(may_rise=False)
                standing.tried[number] = Tried(str(qualities[-1]), step.rung)
                standing.spent += seconds
                heapq.heappush(running, (self.now + seconds * self.slowness, number, standing, seconds))
            if not running:
                return
            ends, number, standing, seconds = heapq.heappop(running)
            self._wait(max(0.0, ends - self.now))
            tried = standing.tried[number]
            loss = self.losses[standing.family] * (1 + qualities[number]) * 1.3 ** (self.planner.top - tried.rung)
            standing.tried[number] = tried._replace(loss=loss)
            if not self._quotes or loss < self._candidates()[-1].loss or len(standing.tried) < 12:
                self._quotes[tried.architecture] = Quote(
                    trial=number,
                    loss=loss,
                    training=1.25 * seconds,
                    least_share=0 if standing.has_rungs else 1,
                    last_fit=seconds * (1000 if standing.has_rungs else 2),
                    least_test=TEST_SECONDS,
                    whole_test=TEST_SECONDS,
                    files=0.1,
                )
                end = self.seconds - self.planner.reserve(self._candidates())
