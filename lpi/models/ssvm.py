"""The self-training SVM of section 2.4, as a scikit-learn estimator."""

import itertools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from lpi.models.kernel_machine import KernelMachine, class_margins, kernel
from trisl_jax.training.neighbours import class_shares

Labels = Int[np.ndarray, " n"]
Solver = Callable[[Labels], tuple[KernelMachine, np.ndarray]]
"""Fits to the examples that have labels, and gives every example's margin for each pair."""

LANDMARKS = 512


def _pair_weights(svc: SVC) -> tuple[Float[np.ndarray, "vectors pairs"], np.ndarray]:
    """libsvm's packed coefficients, as a column for each pair that is positive for its first."""
    owner = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    columns = [
        svc.dual_coef_[j - 1] * (owner == i) + svc.dual_coef_[i] * (owner == j)
        for i, j in itertools.combinations(range(len(svc.classes_)), 2)
    ]
    sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn flips the two-class case.
    return sign * np.stack(columns, axis=1), sign * svc.intercept_


def _exact(x: np.ndarray, gamma: float, penalty: float) -> Solver:
    """libsvm, on one kernel matrix that serves every round."""
    gram = kernel(x, x, gamma).astype(float)

    def solve(labels: Labels) -> tuple[KernelMachine, np.ndarray]:
        rows = np.flatnonzero(labels >= 0)
        svc = SVC(C=penalty, kernel="precomputed").fit(gram[np.ix_(rows, rows)], labels[rows])
        support, (weights, intercepts) = rows[svc.support_], _pair_weights(svc)
        machine = KernelMachine(x[support], weights, intercepts, np.array(gamma))
        return machine, gram[:, support] @ weights + intercepts

    return solve


def _approximate(x: np.ndarray, gamma: float, penalty: float) -> Solver:
    """Linear SVMs on Nyström features, in time and memory that grow linearly."""
    options = {"kernel": "rbf", "gamma": gamma} if gamma else {"kernel": "linear"}
    mapping = Nystroem(n_components=min(LANDMARKS, len(x)), random_state=0, **options).fit(x)
    mapped = mapping.transform(x)

    def solve(labels: Labels) -> tuple[KernelMachine, np.ndarray]:
        rows = labels >= 0
        fitted = OneVsOneClassifier(LinearSVC(C=penalty, random_state=0))
        svms = fitted.fit(mapped[rows], labels[rows]).estimators_
        slopes = -np.concatenate([svm.coef_ for svm in svms]).T
        intercepts = -np.concatenate([svm.intercept_ for svm in svms])
        weights = mapping.normalization_.T @ slopes
        machine = KernelMachine(mapping.components_, weights, intercepts, np.array(gamma))
        return machine, mapped @ slopes + intercepts

    return solve


def _with_surest(labels: Labels, scores: Float[np.ndarray, "n classes"]) -> Labels:
    """The labels, and for each class the surest 70% of the examples that score best for it."""
    lead, labels = np.diff(np.sort(scores)[:, -2:])[:, 0], labels.copy()
    guesses = np.where(labels < 0, scores.argmax(axis=1), -1)
    for k in range(scores.shape[1]):
        rows = np.flatnonzero(guesses == k)
        labels[rows[np.argsort(-lead[rows])[: int(0.7 * len(rows))]]] = k
    return labels


class SelfTrainingSVC(ClassifierMixin, BaseEstimator):
    """An SVM that also learns from unlabelled examples, which have the label −1 or "-1".

    One SVM labels the unlabelled examples, and a second is trained with those labels. Where
    the two agree the label is kept. The rest go round again, until all agree.

    Args:
        C: The penalty on margin violations.
        kernel: "rbf" or "linear".
        gamma: The width of "rbf"; "scale" and "auto" are as for scikit-learn's `SVC`.
        max_rounds: The cap on rounds. With 0, this is a supervised SVM.
        neighbours: If positive, the first SVM is trained again with the guesses on which it
            and a graph of this degree are surest. The paper has no such step.
        max_exact: With more examples than this, the kernel is approximated from `LANDMARKS`.

    Attributes:
        classes_: The classes.
        transduction_: The label that each example ended with, or −1.
        labeled_iter_: The round in which each example's label was kept: 0 if given, −1 if never.
        n_iter_: The SVMs that were fitted.
        machine_: The last SVM, as plain arrays.

    >>> x = np.array([[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]])
    >>> SelfTrainingSVC().fit(x, ["low", "-1", "-1", "high", "-1", "-1"]).transduction_.tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        max_rounds: int = 10,
        neighbours: int = 0,
        max_exact: int = 12_000,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.max_rounds = max_rounds
        self.neighbours = neighbours
        self.max_exact = max_exact

    def _gamma(self, x: np.ndarray) -> float:
        if self.kernel not in ("rbf", "linear"):
            raise ValueError(f"kernel is {self.kernel!r}. Choose 'rbf' or 'linear'.")
        if self.kernel == "linear":
            return 0.0
        if self.gamma in ("scale", "auto"):
            variance = float(x.var()) if self.gamma == "scale" else 1.0
            return 1 / (x.shape[1] * variance) if variance else 1.0
        check_scalar(self.gamma, "gamma", numbers.Real, min_val=0, include_boundaries="neither")
        return float(self.gamma)

    def _number(self, y: np.ndarray) -> Labels:
        unlabelled = (y == -1) | (y == "-1")
        given = np.array(y[~unlabelled].tolist())
        check_classification_targets(given)
        self.classes_ = np.unique(y[~unlabelled])
        if len(self.classes_) < 2:
            raise ValueError(f"Need labels of two classes, and got {len(self.classes_)} class(es).")
        labels = np.full(len(y), -1)
        labels[~unlabelled] = np.searchsorted(self.classes_, y[~unlabelled])
        return labels

    def fit(self, X: Any, y: Any) -> "SelfTrainingSVC":
        """Fits to features (n, features) and labels (n,)."""
        x, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_scalar(self.max_rounds, "max_rounds", numbers.Integral, min_val=0)
        kept, gamma = self._number(y), self._gamma(x)
        solver = _exact if len(x) <= self.max_exact else _approximate
        solve = solver(x, gamma, self.C)
        self.labeled_iter_, self.n_iter_ = np.where(kept >= 0, 0, -1), 0

        def train(labels: Labels) -> Float[np.ndarray, "n classes"]:
            self.machine_, pairs = solve(labels)
            self.n_iter_ += 1
            return class_margins(pairs)

        margins = train(kept)
        if self.neighbours and self.max_rounds and np.any(kept < 0):
            shares = class_shares(x, kept, neighbours=self.neighbours, reach=0.95)
            margins = train(_with_surest(kept, shares + 0.5 * margins))
        first = margins.argmax(axis=1)
        for round_number in range(1, self.max_rounds + 1):
            if not np.any(pending := kept < 0):
                break
            second = train(np.where(pending, first, kept)).argmax(axis=1)
            agreed = pending & (first == second)
            kept, first = np.where(agreed, first, kept), second
            self.labeled_iter_[agreed] = round_number
        self.transduction_ = np.where(kept >= 0, self.classes_[kept], y)
        return self

    def _margins(self, X: Any) -> Float[np.ndarray, "n classes"]:
        check_is_fitted(self)
        return self.machine_.margins(validate_data(self, X, reset=False, dtype=np.float64))

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's margin over its strongest rival; with two classes, that of the second."""
        margins = self._margins(X)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def predict(self, X: Any) -> np.ndarray:
        """The class with the greatest margin."""
        margins = self._margins(X)
        return self.classes_[margins.argmax(axis=1)]
