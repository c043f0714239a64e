"""The scikit-learn face of `fit_model`. Nothing else in this package imports scikit-learn."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pustream.arrays import Floats
from pustream.errors import InputError
from pustream.pu.bases import Basis
from pustream.pu.fit import fit_model


class PUClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier learned from positive and unlabeled rows.

    Of the two labels in `y`, the greater marks the positives and the other the unlabeled rows. `predict`
    answers with the same two labels, the lesser now meaning negative. Fields are used as they come, so
    put a scaler in front if their units differ.

    Parameters
    ----------
    loss : `double_hinge`, `logistic`, `squared`, `modified_huber`, the non-convex `ramp`, or `perceptron`,
        which is degenerate: its fit tends to `g = 0`.
    basis : `gaussian`, `linear`, `polynomial`, or a function from rows (n, d) to values (n, m).
    prior : the share of positives among the unlabeled rows. Estimated if None.
    ridge : the weight of the penalty on the coefficients. Cross-validated if None.
    width : the Gaussians' width. Cross-validated if None.
    degree : the polynomial's degree.
    max_centres : the most Gaussians. None centres one on every row.
    non_negative : whether to keep the empirical risk from going negative.
    random_state : draws the centres and the folds.

    Attributes
    ----------
    classes_, prior_, prior_interval_, ridge_, basis_, coef_, intercept_, and `model_`, which holds the fit
    apart from scikit-learn.

    Examples
    --------
    >>> X = [[0.0], [0.2], [0.4], [0.1], [0.3], [5.0], [5.2]]
    >>> PUClassifier(prior=0.5).fit(X, [1, 1, 1, 0, 0, 0, 0]).predict([[0.2], [5.1]])
    array([1, 0])
    """

    def __init__(
        self,
        loss: str = "double_hinge",
        basis: str | Basis = "gaussian",
        prior: float | None = None,
        *,
        ridge: float | None = None,
        width: float | None = None,
        degree: int = 2,
        max_centres: int | None = 200,
        non_negative: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.basis = basis
        self.prior = prior
        self.ridge = ridge
        self.width = width
        self.degree = degree
        self.max_centres = max_centres
        self.non_negative = non_negative
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(classes)} classes.")
        if len(classes) < 2:
            raise InputError(
                "y has only one class, but needs one label for positive and one for unlabeled rows"
            )
        positive = labels == classes[1]
        model = fit_model(
            rows[positive],
            rows[~positive],
            loss=self.loss,
            basis=self.basis,
            prior=self.prior,
            ridge=self.ridge,
            width=self.width,
            degree=self.degree,
            max_centres=self.max_centres,
            non_negative=self.non_negative,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
        )
        self.classes_, self.model_ = classes, model
        self.prior_, self.prior_interval_ = model.prior.prior, (model.prior.low, model.prior.high)
        self.basis_, self.ridge_ = model.basis, model.ridge
        self.coef_, self.intercept_ = model.coef, model.intercept
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """`g`, which is above zero for rows taken to be positive."""
        rows = self._rows(X)
        return self.model_.g(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(int)])

    def posterior(self, X: ArrayLike) -> Floats:
        """The chance that each row is positive. Needs the logistic, squared or modified Huber loss."""
        rows = self._rows(X)
        return self.model_.posterior(rows)

    def density_ratio(self, X: ArrayLike) -> Floats:
        """The positives' density over the unlabeled rows'. Needs the same losses as `posterior`."""
        rows = self._rows(X)
        return self.model_.density_ratio(rows)

    def signed_distance(self, X: ArrayLike) -> Floats:
        """Each row's distance from the boundary, positive on the positive side. Needs the linear basis."""
        rows = self._rows(X)
        return self.model_.signed_distance(rows)

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "model_")
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
