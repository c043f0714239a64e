from itertools import islice
from unittest.mock import patch

import pytest
from river import checks, compose, datasets, metrics

from pustream import PUAnomalyDetector

SHUTTLE = list(islice(datasets.Shuttle(), 16_000))
INLIERS = [record for record, outlier in SHUTTLE[-600:] if not outlier]

with patch.object(datasets, "CreditCard", datasets.Shuttle):  # river would download that one
    CHECKS = [
        (check, list(check.keywords["dataset"]) if hasattr(check, "keywords") else None)
        for check in checks.yield_checks(PUAnomalyDetector(INLIERS))
    ]


@pytest.mark.parametrize(("check", "dataset"), CHECKS, ids=[check.__name__ for check, _ in CHECKS])
def test_rivers_own_checks(check, dataset):
    check(PUAnomalyDetector(INLIERS), **({"dataset": dataset} if dataset else {}))


def test_it_works_in_a_pipeline():
    pipeline, area = compose.Discard("note") | PUAnomalyDetector(INLIERS), metrics.RollingROCAUC(2000)
    for record, outlier in SHUTTLE[:1000]:
        area.update(outlier, pipeline.score_one(record | {"note": "hello"}))
        pipeline.learn_one(record | {"note": "hello"})
    assert area.get() > 0.99


def test_an_unreadable_record_raises_with_the_field():
    with pytest.raises(ValueError, match="f2"):
        PUAnomalyDetector(INLIERS).learn_one(INLIERS[0] | {"f2": "high"})
