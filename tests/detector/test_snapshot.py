import msgspec
import numpy as np
import pytest

from tests.support.streams import as_records, detector_for, mixed, normal, run

STREAM = mixed(600, 0.1, np.array([2.5, -2.5, 0, 0, 0, 0, 0, 0]))[0]


@pytest.mark.parametrize("basis", ["evidence", "gaussian", "linear"])
def test_a_restored_detector_scores_alike_and_refits_warm(basis):
    first, second = (detector_for(normal(1000), model__basis=basis) for _ in range(2))
    run(first, STREAM)
    assert second.restore(first.snapshot()) == "everything"
    assert (second.model_id, second.window_records) == (first.model_id, 600)
    before, after = (run(detector, STREAM[:200], batch=200) for detector in (first, second))
    assert after.score.tolist() == before.score.tolist()
    assert after.refits[0].warm


@pytest.mark.parametrize(
    ("inliers", "settings", "kept"),
    [
        (normal(1000), {"decision__false_alarm_budget": 0.05, "window__records": 100}, "everything"),
        (normal(1000, seed=9), {}, "window"),
        (normal(1000), {"model__basis": "linear"}, "window"),
        (normal(1000), {"refit__enabled": False}, "window"),
        (normal(1000, fields=7), {}, "nothing"),
    ],
)
def test_only_what_still_fits_is_restored(inliers, settings, kept):
    first, second = detector_for(normal(1000)), detector_for(inliers, **settings)
    run(first, STREAM)
    assert second.restore(first.snapshot()) == kept
    assert (second.model_id == first.model_id) == (kept == "everything")
    assert (second.window_records > 0) == (kept != "nothing")


def test_a_window_follows_categories_into_new_inliers():
    def inliers(colours):
        return [
            record | {"colour": colours[index % 4]} for index, record in enumerate(as_records(normal(400, 2)))
        ]

    first, second = (
        detector_for(inliers(["red", "red", "red", "blue"])),
        detector_for(inliers(["blue"] * 3 + ["red"])),
    )
    stream = inliers(["red", "blue", "green", None])[:8]
    first.judge(stream)
    assert second.restore(first.snapshot()) == "window"
    expected = detector_for(inliers(["blue"] * 3 + ["red"]))
    expected.judge(stream)
    assert np.array_equal(second.snapshot()["detector"], expected.snapshot()["detector"])


def test_a_malformed_snapshot_changes_nothing():
    first, second = detector_for(normal(1000)), detector_for(normal(1000))
    run(first, STREAM)
    with pytest.raises(msgspec.DecodeError):
        second.restore({"detector": first.snapshot()["detector"][:-100]})
    assert second.window_records == 0
