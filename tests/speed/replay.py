"""Replays search methods on the curves of `record_curves.py`: how soon each reaches random search's final loss.

    python tests/speed/replay.py [--seeds 200]

Random search gets the time of 12 full trainings, and its mean final loss is the goal. A method's loss at a moment is
the mean over seeds of its best full training so far. A proposal becomes the nearest recorded network not yet tried.
Our starts are chosen on the other datasets. The ratios are geometric means over the datasets, with 95% t intervals.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import optuna
from measuring import HERE, read_csv
from scipy.stats import rankdata, ttest_1samp

import bench.families  # noqa: F401 (registers the parameter types)
from bench.config.params import Params
from bench.config.study_file import find_study_file, read_study_file
from bench.schedule.evidence import Standing, Tried
from bench.schedule.planner import Planner
from bench.schedule.policy import POLICY
from bench.search.sampler import Sampler
from bench.stats.scores import Scores
from bench.store.optuna_trials import distribution
from bench.store.records import Trial

FULL_TRAININGS, STARTS, TOP = 12, 5, 2
SHARES = np.linspace(0, 1.5, 301)
"""The moments that are looked at, in times the budget."""
SPACE = read_study_file(find_study_file(None)).spaces["cnn"]
VARIED = {name: domain for name, domain in SPACE.searched.items() if name not in ("epochs", "flips")}


@dataclass
class Curves:
    networks: list[Params]
    losses: np.ndarray
    seconds: np.ndarray
    """Both are networks × rungs."""

    @property
    def budget(self):
        return FULL_TRAININGS * self.seconds[:, TOP].mean()

    def nearest(self, values, among):
        def distance(number):
            own = self.networks[number]
            rate = abs(np.log(own.learning_rate / values["learning_rate"]))
            return rate + sum(getattr(own, name) != values[name] for name in VARIED if name != "learning_rate")

        return min(among, key=distance)


def read_curves():
    for name, group in itertools.groupby(read_csv(HERE / "curves.csv"), lambda row: row["data"]):
        rows = list(group)
        networks = [Params.of(SPACE.snap({}) | {key: row[key] for key in VARIED}) for row in rows]
        numbers = (
            [[float(row[f"{what}_{rung}"]) for rung in range(TOP + 1)] for row in rows] for what in ("loss", "seconds")
        )
        yield name, Curves(networks, *map(np.array, numbers))


# A method yields the network and the rung of each training, and whether it pays only for what the rung adds.


def random_search(curves, seed, starts):
    yield from ((number, TOP, False) for number in np.random.default_rng(seed).permutation(len(curves.networks)))


def tpe_with_hyperband(curves, seed, starts):
    pruner = optuna.pruners.HyperbandPruner(1, 3**TOP, 3)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner, study_name=str(seed))
    untried = set(range(len(curves.networks)))
    while untried:
        trial = study.ask({name: distribution(domain) for name, domain in VARIED.items()})
        untried.remove(number := curves.nearest(trial.params, untried))
        for rung in range(TOP + 1):
            yield number, rung, True
            trial.report(curves.losses[number, rung], 3**rung)
            if rung < TOP and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curves.losses[number, TOP])


def ours(curves, seed, starts, rungs=3, has_starts=True, method="tpe"):
    planner = Planner(1e4, 1, 1, policy=replace(POLICY, rungs=rungs))
    sampler = Sampler(replace(SPACE, starts=SPACE.starts * has_starts), [], seed, method)
    standing, networks, untried = Standing("cnn", 1, True), [], set(range(len(curves.networks)))
    starts = list(starts) * has_starts
    while step := next(
        (one for one in planner.next_steps([standing], np.inf) if untried or one.promotes is not None), None
    ):
        if step.promotes is None:
            number = starts.pop(0) if starts else curves.nearest(dict(sampler.next_sample(lambda one: one)), untried)
            untried.remove(number)
        else:
            number = networks[step.promotes]
            standing.tried[step.promotes] = standing.tried[step.promotes]._replace(may_rise=False)
        rung = step.rung + TOP - planner.top
        yield number, rung, False
        loss = curves.losses[number, rung]
        standing.tried[len(networks)] = Tried(str(number), step.rung, loss)
        scores = Scores(loss=loss, accuracy=0, precision=0, recall=0, f1=0)
        unused = {"seed": 0, "parameter_count": 0, "train_images": 0, "started": 0, "ended": 0}
        own = {"number": len(networks), "params": curves.networks[number], "promoted_from": step.promotes}
        sampler.observe(Trial(state="complete", scores=scores, **own, **unused))
        networks.append(number)


METHODS = {
    "random search": random_search,
    "Optuna's TPE with Hyperband": tpe_with_hyperband,
    "ours": ours,
    "ours, two rungs": partial(ours, rungs=2),
    "ours, no promotion": partial(ours, rungs=1),
    "ours, no starts": partial(ours, has_starts=False),
    "ours, random proposals": partial(ours, method="random"),
}


def best_so_far(curves, trainings, moments):
    best, now = np.full(len(moments), curves.losses[:, TOP].max()), 0.0
    for number, rung, goes_on in trainings:
        now += curves.seconds[number, rung] - (goes_on and rung and curves.seconds[number, rung - 1])
        if now > moments[-1]:
            break
        if rung == TOP:
            best[moments >= now] = np.minimum(best[moments >= now], curves.losses[number, TOP])
    return best


def mean_loss(method, seeds, curves, starts):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return np.mean([best_so_far(curves, method(curves, seed, starts), SHARES * curves.budget) for seed in seeds], 0)


def summary(ratios):
    if np.ptp(ratios) == 0:
        return f"{ratios[0]:.2f}"
    low, high = np.exp(ttest_1samp(np.log(ratios), 0).confidence_interval())
    return f"{np.exp(np.log(ratios).mean()):.2f} ({low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200)
    seeds, suite = range(parser.parse_args().seeds), dict(read_curves())
    ranks = {name: rankdata(curves.losses[:, TOP]) for name, curves in suite.items()}
    starts = [np.argsort(sum(ranks.values()) - ranks[name])[:STARTS] for name in suite]
    goals, times = {}, {}
    for label, method in METHODS.items():
        with ProcessPoolExecutor() as pool:
            losses = list(pool.map(partial(mean_loss, method, seeds), suite.values(), starts))
        times[label], finals = [], []
        for name, loss in zip(suite, losses, strict=True):
            finals.append(loss[SHARES <= 1][-1] / goals.setdefault(name, loss[SHARES <= 1][-1]))
            # One that never gets there counts as the longest time that is replayed.
            times[label].append(min(SHARES[loss <= goals[name]], default=SHARES[-1]))
        against = ", ".join(f"{summary(np.divide(times[label], times[peer]))} of {peer}'s" for peer in [*times][:2])
        print(
            f"{label}: time {against}; final loss {summary(finals)}; by dataset {np.round(times[label], 2)}", flush=True
        )


if __name__ == "__main__":
    main()
