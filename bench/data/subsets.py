"""The rows that each stage of a study works on."""

import numpy as np

from bench.config.spec import AimSpec
from bench.data.dataset import Dataset
from bench.data.split import Split, hold_back, stratified_sample
from bench.stats.thresholds import positives_needed

MIN_TEST_IMAGES = 400
HELD_BACK_SHARE, MOST_HELD_BACK = 0.25, 300
"""Of the positive images and of the others, each, unless the promised recall needs more positive ones."""
NO_ROWS = np.empty(0, np.int64)


class Subsets:
    def __init__(self, dataset: Dataset, split: Split, sizes: tuple[int, int], aim: AimSpec, seed: int) -> None:
        """`sizes` are the training and validation images of a trial.

        A large set is searched on a sample. In a small one, training images make up the validation images.
        """
        self.dataset, self.split, self.seed = dataset, split, seed
        self.positive, self._min_recall = aim.positive_among(dataset.classes), aim.min_recall
        lent = self._lent(sizes[1] - len(split.validation))
        self._trainable = np.setdiff1d(split.train, lent)
        self.train = self.training_sample(sizes[0])
        self.validation = np.union1d(self.sample(split.validation, sizes[1]), lent)
        self.sizes = len(self.train), len(self.validation)
        self.search = np.union1d(self.train, self.validation)
        self.all_but_test = np.union1d(split.train, split.validation)
        self.least_test = self.sample(split.test, MIN_TEST_IMAGES)
        self.held_back = self.for_threshold(seen=NO_ROWS)
        """Kept out of the last fit, under `--min-recall`."""

    def sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        return rows if count >= len(rows) else stratified_sample(self.dataset, rows, count, self.seed)

    def training_sample(self, count: int) -> np.ndarray:
        """A larger one contains a smaller one, so a trial's images are known from their count."""
        return self.sample(self._trainable, count)

    def _lent(self, count: int) -> np.ndarray:
        if count <= 0:
            return NO_ROWS
        counts = np.bincount(self.dataset.labels[self.split.train], minlength=len(self.dataset.classes))
        return hold_back(
            self.dataset, self.split.train, np.floor(counts * count / counts.sum()), counts // 2, self.seed
        )

    def for_threshold(self, seen: np.ndarray) -> np.ndarray:
        """Where to set the threshold of weights that were trained on `seen`: images in groups new to them."""
        if not self._min_recall:
            return NO_ROWS
        groups, rows, positive = self.dataset.groups, self.all_but_test, self.positive
        counts, needed = np.bincount(self.dataset.labels[rows]), positives_needed(self._min_recall)
        wanted = np.ceil(min(HELD_BACK_SHARE, MOST_HELD_BACK / int(len(rows) - counts[positive])) * counts)
        wanted[positive] = max(needed, min(HELD_BACK_SHARE * int(counts[positive]), MOST_HELD_BACK))
        return hold_back(self.dataset, rows[~np.isin(groups[rows], groups[seen])], wanted, counts // 2, self.seed)
