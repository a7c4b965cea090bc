"""What to do next: each step with the evidence for it, and its command. None rests on a test score."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from bench.config.options import DEFAULT_SECONDS, parse_duration
from bench.report.commands import Command
from bench.report.design import is_numeric
from bench.report.diagnosis import classes_to_add, curve_sentence
from bench.report.effect_words import edge_reached, sentence, value_text
from bench.schedule.sample import NEARLY_ALL
from bench.store.diagnosis import LearningCurve
from bench.store.effects import Effect
from bench.store.summary import Summary
from bench.system.notation import counted, points

NOTHING_TO_DO = "Nothing in this study points to more photos, more time, larger inputs or wrong labels."
WORTHWHILE = 0.01
"""A gain in the score."""
SCARCE_IMAGES, TEST_SHARE_WORTH_HAVING = 2000, 0.1
LONGER, LARGER = 4, 1.5
_READING = ("--test-data", "--group-by", "--path-column", "--label-column")


class Step(NamedTuple):
    title: str
    reason: str
    commands: list[str]


def next_steps(summary: Summary) -> list[Step]:
    """The cheapest first."""
    ran = Command.parse(summary.run.command)
    makers = [_mend_labels, _more_time, _larger_inputs, _wider_ranges, _more_photos, _train_on_everything]
    return [step for maker in makers for step in maker(summary, ran)]


def _mend_labels(summary: Summary, ran: Command) -> Iterator[Step]:
    if (check := summary.diagnosis.labels) and check.confident and check.is_telling and not summary.data.generated:
        reason = (
            f"Predictions confidently dispute {check.confident:,} of the {check.images:,} labels that were checked, "
            "though the model may be the one that errs. "
            "Go down suspects.csv until the labels are right again, correct the wrong ones in your data, and run:"
        )
        yield Step(f"Check {counted(check.confident, 'label')}", reason, [str(_successor(summary, ran))])


def _more_time(summary: Summary, ran: Command) -> Iterator[Step]:
    reasons = summary.wants_of_time[:2]
    for effect in _rising(summary, summary.best.params.rounds_field):
        if effect.comparison and effect.comparison.evidence == "promotions":
            reasons.append(f"Longer training still helps. For {effect.parameter}, {sentence(effect)}")
    for effect in _rising(summary, "image_size"):
        if _larger_size(summary, effect) and edge_reached(summary, effect) is None:
            reasons.append(f"Larger inputs help, and the largest were not reached. For image_size, {sentence(effect)}")
    if reasons:
        yield Step(
            "Give it more time", f"{' '.join(reasons)} This goes on with the study:", [str(_longer(summary, ran))]
        )


def _larger_inputs(summary: Summary, ran: Command) -> Iterator[Step]:
    for effect in _rising(summary, "image_size"):
        if (size := _larger_size(summary, effect)) and edge_reached(summary, effect):
            reason = "For image_size, {} The photos have {}×{} pixels.".format(
                sentence(effect), *summary.data.native_size
            )
            yield _with_edit(summary, ran, "Try larger inputs", reason, f"add {size} to image_size")


def _wider_ranges(summary: Summary, ran: Command) -> Iterator[Step]:
    best = summary.best.params
    # Rungs set the epochs, and a backbone has no more stages, whatever the range.
    closed = {"image_size", *["conv_layers"] * bool(best.extractor)}
    beyond = [
        f"{effect.parameter} {'above' if end == 'top' else 'below'} {value_text([found.better[-(end == 'top')]])} "
        f"({points(found.gain)} points better than {value_text(found.worse)})"
        for effect in summary.effects
        if effect.family == best.family and effect.parameter in best.in_effect.keys() - closed
        if (end := edge_reached(summary, effect)) and (found := effect.comparison) and found.evidence != "promotions"
    ]
    if beyond:
        reason = "The score still rises at the end of a range."
        yield _with_edit(summary, ran, "Widen the search", reason, f"allow {', '.join(beyond)}")


def _more_photos(summary: Summary, ran: Command) -> Iterator[Step]:
    curve = _curve_of_all_images(summary)
    if curve and (curve.gain.low > 0 or curve.gain.value >= WORTHWHILE):
        doubt = "" if curve.gain.low > 0 else " That may be chance."
        reason = f"{curve_sentence(summary, curve)}{doubt} {classes_to_add(curve)} Add them to your data, and run:"
        yield Step("Add photos", reason, [str(_successor(summary, ran))])


def _train_on_everything(summary: Summary, ran: Command) -> Iterator[Step]:
    data, curve, test = summary.data, _curve_of_all_images(summary), summary.best.test
    held_out = sum(data.counts["test"])
    is_scarce = data.learnable < SCARCE_IMAGES or bool(curve and curve.gain.low > 0)
    is_flat = curve and curve.gain.high < WORTHWHILE
    uses_most = test and test.trained_on >= data.learnable / 2
    if (
        is_scarce
        and uses_most
        and held_out >= TEST_SHARE_WORTH_HAVING * data.learnable
        and not (is_flat or data.generated)
    ):
        reason = (
            f"Data is scarce, and the {held_out:,} test images would add {held_out / data.learnable:.0%} to it. Once "
            "you are done comparing, train the winner on all of them. That model has no test score of its own:"
        )
        export = ran.subcommand(["export"], ("--results",))
        export = export.changed({"--study": summary.name, "--out": f"{summary.name}-model"})
        yield Step("Ship a model trained on everything", reason, [f"{export} --all-data"])


def _curve_of_all_images(summary: Summary) -> LearningCurve | None:
    """One of a sample does not say what photos beyond those at hand would do."""
    curve, data = summary.diagnosis.curve, summary.data
    return curve if curve and curve.covered >= NEARLY_ALL * data.learnable and not data.generated else None


def _rising(summary: Summary, parameter: str | None) -> Iterator[Effect]:
    """The parameter's effect in the winner's family, if its highest value so far is clearly better than a lower."""
    for effect in summary.effects:
        found = effect.comparison
        if (effect.family, effect.parameter) == (summary.best.params.family, parameter) and found and found.is_clear:
            better, worse = float(found.better[-1]), float(found.worse[-1])
            if is_numeric(effect.tried) and better > worse and better >= float(effect.tried[-1]):
                yield effect


def _larger_size(summary: Summary, effect: Effect) -> int | None:
    """None if the photos have little more to show."""
    largest, native = float(effect.tried[-1]), math.sqrt(math.prod(summary.data.native_size))
    return round(min(LARGER * largest, native)) if native >= math.sqrt(LARGER) * largest else None


def _longer(summary: Summary, ran: Command) -> Command:
    changes: dict[str, str | None] = {}
    if ran.value("--trials"):
        changes["--trials"] = str(LONGER * int(ran.value("--trials")))
    if ran.value("--time") or not changes:
        given = parse_duration(ran.value("--time").strip("'\"") or DEFAULT_SECONDS)
        changes["--time"] = f"{math.ceil(LONGER * max(summary.run.seconds, given) / 60)}m"
    return ran.changed(changes)


def _successor(summary: Summary, ran: Command) -> Command:
    """A study is bound to its data and its choices, so changing either takes a new one."""
    numbered = re.fullmatch(r"(.+)-v([0-9]+)", summary.name)
    stem, number = numbered.groups() if numbered else (summary.name, "1")
    return ran.changed({"--name": f"{stem[:90]}-v{int(number) + 1}", "--from": summary.name})


def _with_edit(summary: Summary, ran: Command, title: str, reason: str, edit: str) -> Step:
    successor, table = _successor(summary, ran), f"[{summary.best.params.family}]"
    if ".toml" in ran.value("--study"):
        return Step(title, f"{reason} Under {table} in your study file, {edit}, and run:", [str(successor)])
    file = f"{summary.name}.toml"
    init = ran.subcommand(["init", summary.data.source], _READING).changed({"--out": file})
    reason = f"{reason} The first command writes a study file. Under its {table}, {edit}, and run the second:"
    return Step(title, reason, [str(init), str(successor.changed({"--study": file}))])
