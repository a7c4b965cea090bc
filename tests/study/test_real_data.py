"""Short studies on real images, by count of trials so that a busy machine changes nothing."""

import pytest

import bench


def test_a_few_trials_on_cracks_classify_unseen_patches(real_data, tmp_path, brief_trials):
    bench.run_study("cracks", trials=1, family="cnn", baselines=False, results=tmp_path, tracking_uri="off", quiet=True)
    files = sorted((real_data / "cracks-extra").glob("*/*"))
    predictions = bench.load_model(tmp_path / "cracks/best").predict(files)
    assert sum(p.label != file.parent.name for p, file in zip(predictions, files, strict=True)) < 0.01 * len(files)


@pytest.mark.slow
def test_a_few_trials_on_digits_beat_the_recipe(real_data, tmp_path, brief_trials):
    summary = bench.run_study(
        "digits", limit=800, trials=2, family="cnn", results=tmp_path, tracking_uri="off", quiet=True
    )
    assert summary.best.test.images == 10_000 and summary.baselines[0].test_behind_best.low > 0
