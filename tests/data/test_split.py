from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.data.split import draw_folds, split_dataset, stratified_sample
from bench.system.errors import UserError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
seeds = st.integers(0, 2**32)
shares = st.floats(0.05, 0.5)


def fake(labels, groups=None, given=None):
    labels = np.unique(labels, return_inverse=True)[1]
    return SimpleNamespace(
        classes=tuple(map(str, range(labels.max() + 1))),
        labels=labels,
        groups=np.arange(len(labels)) if groups is None else np.array(groups),
        given=np.full(len(labels), -1, np.int8) if given is None else np.array(given, np.int8),
        digests=np.array([f"{row:x}" for row in range(len(labels))]),
    )


@st.composite
def datasets(draw):
    random, count = np.random.default_rng(draw(seeds)), draw(st.integers(2, 150))
    labels = random.geometric(draw(st.floats(0.4, 0.7)), count).clip(0, 4)
    groups = np.where(random.random(count) < draw(st.floats(0, 0.7)), random.integers(0, count, count), range(count))
    sides = draw(st.sampled_from([[-1], [0, 0, 0, 2], [0, 0, 0, 1], [-1, 0, 0, 0, 1, 2]]))
    return fake(labels, groups, random.choice(sides, count))


def by_digest(split, dataset):
    order = np.argsort(split.assigned, kind="stable")
    return dict(zip(dataset.digests[order].tolist(), split.assigned[order].tolist(), strict=True))


def parts(split):
    return [rows.tolist() for rows in (split.train, split.validation, split.test, split.left_out)]


def split_or_none(dataset, **options):
    try:
        return split_dataset(dataset, **options)
    except UserError:
        return None


@seeded
@given(datasets(), shares, shares, seeds)
def test_a_split_is_a_partition_that_respects_groups_and_the_user(dataset, validation, test, seed):
    split = split_or_none(dataset, validation=validation, test=test, seed=seed)
    if split is None:
        free = ~np.isin(dataset.groups, dataset.groups[dataset.given > 0])
        fewest = min(len(set(dataset.groups[free & (dataset.labels == c)])) for c in set(dataset.labels))
        given_validation = dataset.groups[dataset.given == 1]
        assert fewest < 3 or (
            len(given_validation) and np.isin(given_validation, dataset.groups[dataset.given == 2]).all()
        )
        return
    train, held, tested, left_out = parts(split)
    assert sorted(train + held + tested + left_out) == list(range(len(dataset.labels)))
    assert held and tested and all(rows == sorted(rows) for rows in parts(split))
    assert set(dataset.labels[train]) == set(dataset.labels)
    groups = [set(dataset.groups[rows]) for rows in (train, held, tested)]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert set(dataset.groups[left_out]) <= set(dataset.groups[dataset.given > 0])
    if 2 in dataset.given:
        assert tested == np.flatnonzero(dataset.given == 2).tolist()
    if 1 in dataset.given:
        assert held == [row for row in np.flatnonzero(dataset.given == 1) if row not in left_out]


@seeded
@given(datasets(), seeds, st.none() | st.integers(1, 100))
def test_a_split_repeats_with_or_without_its_own_record(dataset, seed, limit):
    options = {"validation": 0.2, "test": 0.2, "seed": seed, "limit": limit}
    if first := split_or_none(dataset, **options):
        assert parts(split_dataset(dataset, **options)) == parts(first)
        assert parts(split_dataset(dataset, **options, previous=by_digest(first, dataset))) == parts(first)


@seeded
@given(datasets(), seeds)
def test_old_images_keep_their_side_when_new_ones_come(dataset, seed):
    count = len(dataset.labels) // 2 + 1
    old = fake(dataset.labels[:count], dataset.groups[:count])
    if before := split_or_none(old, validation=0.2, test=0.2, seed=seed):
        grown = fake(dataset.labels, dataset.groups)
        if after := split_or_none(grown, validation=0.2, test=0.2, seed=seed + 1, previous=by_digest(before, old)):
            assert all(set(was) <= set(now) for was, now in zip(parts(before), parts(after), strict=True))


def test_new_images_restore_the_shares():
    old, grown = fake([0, 1] * 50), fake([0, 1] * 100)
    previous = by_digest(split_dataset(old, validation=0.25, test=0.2, seed=0), old)
    after = split_dataset(grown, validation=0.25, test=0.2, seed=0, previous=previous)
    assert list(map(len, parts(after))) == [120, 40, 40, 0]


def test_a_trained_image_never_becomes_a_test_image():
    old = fake([0, 1] * 20)
    before = split_dataset(old, validation=0.2, test=0.2, seed=0)
    old.groups[before.train[0]] = old.groups[before.test[0]]
    after = split_dataset(old, validation=0.2, test=0.2, seed=0, previous=by_digest(before, old))
    assert (after.left_out.tolist(), after.test.tolist()) == ([before.train[0]], before.test.tolist())


def test_shares_hold_in_every_class_and_seeds_differ():
    dataset = fake([0] * 1000 + [1] * 250)
    split = split_dataset(dataset, validation=0.2, test=0.2, seed=0)
    counts = [np.bincount(dataset.labels[rows]).tolist() for rows in parts(split)[:3]]
    assert counts == [[640, 160], [160, 40], [200, 50]]
    assert parts(split_dataset(dataset, validation=0.2, test=0.2, seed=1)) != parts(split)
    limited = split_dataset(dataset, validation=0.2, test=0.2, seed=0, limit=800)
    assert list(map(len, parts(limited))) == [640, 160, 250, 0]


def test_tiny_classes():
    dataset = fake([0] * 20 + [1, 2, 2, 3, 3, 3])
    split = split_dataset(dataset, validation=0.1, test=0.1, seed=0)
    assert [set(dataset.labels[rows]) for rows in parts(split)[:3]] == [{0, 1, 2, 3}, {0, 2, 3}, {0, 3}]
    with pytest.raises(UserError, match="add photos"):
        split_dataset(fake([0, 1, 1]), validation=0.2, test=0.2, seed=0)
    with pytest.raises(UserError, match="'0' has no image left"):
        split_dataset(fake([0, 1, 1, 0], [0, 1, 2, 0], [0, 0, 0, 2]), validation=0.2, test=0.2, seed=0)


@seeded
@given(datasets(), st.integers(0, 150), st.integers(0, 50), seeds)
def test_samples_are_nested_and_hold_every_class(dataset, count, more, seed):
    rows = np.arange(0, len(dataset.labels), 2)
    small, large = (stratified_sample(dataset, rows, size, seed) for size in (count, count + more))
    assert set(small) <= set(large) <= set(rows)
    assert set(dataset.labels[small]) == set(dataset.labels[rows])
    assert len(small) == np.clip(count, len(set(dataset.labels[rows])), len(rows))


def test_a_sample_keeps_the_balance_and_a_few_of_a_rare_class():
    dataset = fake([0] * 3000 + [1] * 1000 + [2] * 5)
    assert np.bincount(dataset.labels[stratified_sample(dataset, np.arange(4005), 103, 0)]).tolist() == [75, 25, 3]


@seeded
@given(datasets(), st.integers(2, 6), seeds)
def test_folds_partition_the_rows_by_group(dataset, count, seed):
    rows = np.arange(1, len(dataset.labels))
    folds = draw_folds(dataset, rows, count, seed)
    groups = len(set(dataset.groups[rows]))
    assert len(folds) == min(count, groups) and all(map(len, folds))
    assert sorted(np.concatenate(folds)) == rows.tolist()
    assert sum(len(set(dataset.groups[fold])) for fold in folds) == groups


def test_folds_are_stratified():
    dataset = fake([0] * 50 + [1] * 10)
    folds = draw_folds(dataset, np.arange(60), 5, 0)
    assert [np.bincount(dataset.labels[fold]).tolist() for fold in folds] == [[10, 2]] * 5
