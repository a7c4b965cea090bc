"""Gives a model its rule for the images that a person should see, and tests that rule."""

import numpy as np

from bench.data.subsets import Subsets
from bench.search.fitting import Candidate, Fitting, Scored
from bench.stats.calibration import decide, image_weights
from bench.stats.familiarity import FAMILIAR_IMAGES, fit_familiarity
from bench.stats.metrics import wilson
from bench.stats.review import margins
from bench.stats.scores import Reviewed
from bench.store.model_folder import Screening


def set_familiarity(fitting: Fitting, model: Candidate) -> None:
    """Once its weights are final, and before it is tested."""
    subsets = fitting.subsets
    # A stratified sample would have more than its share of the rare classes.
    rows = np.sort(np.random.default_rng(subsets.seed).permutation(subsets.search)[:FAMILIAR_IMAGES])
    model.familiarity = fit_familiarity(fitting.traits(model, rows), subsets.dataset.groups[rows])


def tested_screening(subsets: Subsets, screening: Screening, scored: Scored, threshold: float | None) -> Screening:
    assert scored.unfamiliarity is not None
    all_labels, probabilities = subsets.dataset.labels, scored.probabilities
    labels = all_labels[scored.rows]
    weights = image_weights(labels, 0, np.bincount(all_labels[subsets.split.test]))
    is_strange = scored.unfamiliarity > screening.unfamiliar_above
    is_marked = is_strange | (margins(probabilities, subsets.positive, threshold) < screening.margin)
    is_right, rest = decide(probabilities, subsets.positive, threshold) == labels, int((~is_marked).sum())
    right = float(np.average(is_right[~is_marked], weights=weights[~is_marked])) if rest else 0
    reviewed = Reviewed(
        share=float(weights @ is_marked),
        unfamiliar_share=float(weights @ is_strange),
        accuracy_of_the_rest=wilson(right * rest, rest) if rest else None,
        errors_caught=int((is_marked & ~is_right).sum()),
        errors=int((~is_right).sum()),
    )
    return screening.changed(test=reviewed)
