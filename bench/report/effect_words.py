"""A sentence on what each parameter did."""

from bench.config.params import CORE_PARAMETERS
from bench.config.space import Value
from bench.families import FAMILIES
from bench.report.design import is_numeric
from bench.store.effects import Comparison, Effect, Evidence
from bench.store.summary import Summary
from bench.system.notation import counted, difference_range, points, rounded

TOO_LITTLE = "Too little evidence"
NEAR_AN_END = 1.15
_WHERE: dict[Evidence, str] = {
    "grid": "averaged over a grid of {trials} on paired seeds",
    "search": "among {trials}, allowing for the other parameters",
    "brief_search": "among {trials} of mostly brief training, allowing for the other parameters",
    "solved": "among {trials} of a ridge regression",
    "promotions": "over {promotions}",
    "neighbour": "in the winner, with nothing else changed",
}


def value_text(ends: list[Value]) -> str:
    """One value, or a range."""
    return "–".join(rounded(end) if isinstance(end, float) else str(end) for end in ends)


def sentence(effect: Effect) -> str:
    found = effect.comparison
    if found and found.is_clear:
        return f"{_finding(found)}."
    if found:
        return f"{'No clear effect' if found.is_telling else TOO_LITTLE}: {_finding(found)}."
    if len(effect.tried) > 1:
        return f"{TOO_LITTLE}: too few trials differ in this and are otherwise comparable."
    return f"Never varied: it was {value_text(effect.tried)}." if effect.tried else "It had no bearing on any trial."


def sentences_by_family(summary: Summary, only_telling: bool = False) -> dict[str, dict[str, str]]:
    """By family and the parameter. Those beside the core ones appear if something is known of them."""
    told: dict[str, dict[str, str]] = {effect.family: {} for effect in summary.effects}
    for effect in summary.effects:
        is_telling = effect.comparison and effect.comparison.is_telling
        if is_telling or (effect.parameter in CORE_PARAMETERS and not only_telling):
            told[effect.family][effect.parameter] = sentence(effect)
    return told


def undecided(summary: Summary, family: str) -> list[str]:
    """Those that were varied, to no conclusion."""
    own = (effect for effect in summary.effects if effect.family == family and len(effect.tried) > 1)
    return [effect.parameter for effect in own if not (effect.comparison and effect.comparison.is_telling)]


def family_title(family: str) -> str:
    return FAMILIES[family].label.capitalize()


def edge_reached(summary: Summary, effect: Effect) -> str | None:
    """Its "top" or "bottom", if the scores clearly rise toward an end of its range that could be moved."""
    found, allowed = effect.comparison, summary.space.get(effect.family, {}).get(effect.parameter, [])
    if not (found and found.is_clear and len(set(allowed)) > 1 and is_numeric([*allowed, *found.better])):
        return None
    low, high = min(map(float, allowed)), max(map(float, allowed))
    better, worse = ([float(end) for end in ends] for ends in (found.better, found.worse))
    # A sampled number comes near an end, and never onto it.
    slack = 1.0 if len(better) == 1 else NEAR_AN_END
    if better[-1] * slack >= high and better[-1] > worse[-1]:
        return "top"
    is_least = low <= (1 if effect.parameter in ("layer_size", "epochs") else 0)
    return "bottom" if better[0] <= low * slack and better[0] < worse[0] and not is_least else None


def _finding(found: Comparison) -> str:
    where = _WHERE[found.evidence].format(
        trials=counted(found.count, "trial"), promotions=counted(found.count, "promotion")
    )
    doubt = f"95% interval {difference_range(found.interval)}" if found.interval else "too few runs for an interval"
    gap = f"{value_text(found.better)} scored {points(found.gain)} points above {value_text(found.worse)}"
    return f"{gap} ({doubt}), {where}"
