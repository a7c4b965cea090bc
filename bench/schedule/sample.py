"""How many images a study's trials train and validate on."""

from bench.config.params import Params
from bench.families import FAMILIES
from bench.schedule.costs import Costs

LEAST_A_CLASS, LEAST_BY_COUNT = 20, 4000
LEAST_VALIDATION, MOST_VALIDATION_SHARE = 100, 0.4
NEARLY_ALL = 0.75


def search_images(costs: Costs, may_lend: bool) -> tuple[int, int]:
    """Enough to keep the first family's first start busy at the top rung, whichever families this run searches.

    With `may_lend`, a validation split that is too small to steer by gets some of the training images.
    """
    data, space = costs.data, next(iter(costs.spaces.values()))
    params, family = Params.of(space.snap({})).with_rounds(1), FAMILIES[space.family]
    each = costs.prices.seconds(params, family.work(params, family.size(data.blueprint(params), 0), 1000, 250)) / 1000
    all_train, all_validation = sum(data.counts["train"]), sum(data.counts["validation"])
    least = max(LEAST_A_CLASS * len(data.classes), 0 if costs.budget.uses_clock else LEAST_BY_COUNT)
    train = max(costs.planner.sample_size(each), least)
    validation = max(train // 3, costs.planner.policy.least_images // 2, least // 2)
    validation = all_validation if validation > NEARLY_ALL * all_validation else validation
    if may_lend:
        validation = max(validation, min(LEAST_VALIDATION, int(MOST_VALIDATION_SHARE * (all_train + all_validation))))
    return all_train if train > NEARLY_ALL * all_train else train, validation
