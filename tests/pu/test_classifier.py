import numpy as np
import pytest
from scipy.special import expit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pustream.errors import InputError
from pustream.pu import PUClassifier
from tests.pu.problems import mixture


def sample(prior, count=400, apart=4.0):
    rng = np.random.default_rng(0)
    positives, (unlabeled, _) = mixture(rng, count, 1)[0], mixture(rng, count, prior, apart=apart)
    return np.r_[positives, unlabeled], np.repeat([1, 0], count)


X, Y = sample(0.6)
TEST, TRUTH = mixture(np.random.default_rng(1), 2000, 0.6, apart=4.0)


@parametrize_with_checks([PUClassifier()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips
    check(estimator)


def test_it_needs_no_setting_in_a_pipeline_and_takes_any_two_labels():
    units, (rows, labels) = np.array([1e-3, 1e4]), sample(0.6, count=1500)
    pipeline = make_pipeline(StandardScaler(), PUClassifier()).fit(
        rows * units, np.where(labels, "yes", "maybe")
    )
    assert pipeline.score(TEST * units, np.where(TRUTH, "yes", "maybe")) > 0.95
    low, high = pipeline[-1].prior_interval_
    assert low < 0.6 < high


@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "squared", "modified_huber", "ramp"])
@pytest.mark.parametrize("basis", ["gaussian", "linear", "polynomial", np.tanh])
def test_every_loss_learns_on_every_basis(loss, basis):
    model = PUClassifier(loss, basis, 0.6, width=2.0, ridge=0.01, max_centres=30).fit(X + 2, Y)
    assert model.score(TEST + 2, TRUTH) > 0.93


@pytest.mark.parametrize("prior", [0, 0.5, 1])
def test_the_estimated_prior_spans_its_whole_range(prior):
    model = PUClassifier("squared", max_centres=40).fit(*sample(prior, count=1000, apart=6.0))
    assert model.prior_ == pytest.approx(prior, abs=0.04)
    assert model.predict(
        mixture(np.random.default_rng(2), 1000, prior, apart=6.0)[0]
    ).mean() == pytest.approx(prior, abs=0.04)


@pytest.mark.parametrize("loss", ["logistic", "squared", "modified_huber"])
def test_posterior_and_density_ratio_are_near_the_truth_and_always_in_range(loss):
    model = PUClassifier(loss, prior=0.6, width=1.5, ridge=1e-3, max_centres=40).fit(
        *sample(0.6, 20_000, 2.0)
    )
    rows = mixture(np.random.default_rng(1), 1000, 0.6, apart=2.0)[0]
    truth = expit(2 * rows[:, 0] + 2 + np.log(0.6 / 0.4))
    assert np.abs(model.posterior(rows) - truth).mean() < 0.04
    assert np.abs(model.density_ratio(rows) - truth / 0.6).mean() < 0.07
    linear, far = PUClassifier(loss, "linear", 0.6, ridge=0.01).fit(X, Y), [[-1e9, 0], [1e9, 0]]
    assert linear.posterior(far).tolist() == [0, 1]
    assert linear.density_ratio(far).tolist() == [0, 1 / 0.6]


def test_stepping_back_by_the_signed_distance_lands_on_the_boundary():
    model = PUClassifier(basis="linear", prior=0.6).fit(X, Y)
    normal = model.coef_ / np.linalg.norm(model.coef_)
    assert model.decision_function(X - np.outer(model.signed_distance(X), normal)) == pytest.approx(
        0, abs=1e-9
    )


def test_what_a_model_cannot_estimate_is_refused_with_the_reason():
    model = PUClassifier(prior=0.6, width=2.0, ridge=0.01).fit(X, Y)
    with pytest.raises(InputError, match="use logistic"):
        model.posterior(X)
    with pytest.raises(InputError, match="linear basis"):
        model.signed_distance(X)


def test_the_papers_model_has_a_centre_on_every_row_and_can_keep_its_risk_from_going_negative():
    rows, labels = sample(0.6, count=15)

    def risk(non_negative):
        model = PUClassifier(prior=0.6, width=0.3, ridge=1e-3, max_centres=None, non_negative=non_negative)
        g = model.fit(rows, labels).decision_function(rows)
        assert np.array_equal(model.basis_.centres, rows)
        return np.maximum(0, np.maximum((1 + g[15:]) / 2, g[15:])).mean() - 0.6 * g[:15].mean()

    assert risk(False) < -0.1
    assert risk(True) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("rows", [[[0.0], [1.0]], [[1.0], [1.0]], [[0.0], [0.0], [0.0], [1.0], [0.0]]])
def test_tiny_and_constant_samples_give_a_finite_model(rows):
    model = PUClassifier().fit(rows, np.arange(len(rows)) % 2)
    assert np.isfinite(model.decision_function(rows)).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "hinge"}, "not linear"),
        ({"loss": "ramp", "non_negative": True}, "convex loss"),
        ({"basis": "rbf"}, "basis must be"),
        ({"basis": lambda rows: rows[:, 0]}, "one row of values"),
        ({"basis": lambda rows: rows + np.inf}, "NaN or infinity"),
        ({"basis": "polynomial", "degree": 0}, "degree"),
        ({"prior": 1}, "prior"),
        ({"prior": "auto"}, "prior"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": [0.1, 1]}, "ridge"),
        ({"width": 0}, "width"),
        ({"width": "scale"}, "width"),
        ({"max_centres": 0}, "centres"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(InputError, match=message):
        PUClassifier(**parameters).fit(X, Y)


def test_the_ramp_does_not_collapse_to_a_constant_when_negatives_are_rare():
    model = PUClassifier("ramp", "linear", 0.9, ridge=0.01).fit(*sample(0.9, apart=6.0))
    assert model.predict([[0, 0], [-6, 0]]).tolist() == [1, 0]
