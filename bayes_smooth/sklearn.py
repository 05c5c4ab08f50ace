"""Estimators for scikit-learn's pipelines and searches. They need the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('The estimators need scikit-learn: pip install "bayes-smooth[sklearn]".') from error

from bayes_smooth.api.fitting import fit
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import column_names, index_of

# A column with fewer distinct values is a plain term; and the curves share the rows, at least this many to each.
_LEAST_DISTINCT, _ROWS_FOR_A_CURVE = 5, 8


class _Smooth(BaseEstimator):
    terms: str | None
    method: Any
    seed: int
    backend: str

    def _fit(self, X: Any, y: Array, family: Any, weights: Any, **keywords: Any) -> Self:
        columns = self._columns(X, reset=True)
        check_consistent_length(X, y)
        if len(y) == 1:
            raise SmoothError("A model cannot be fitted to 1 sample. Pass more rows.")
        response = "y"
        while response in columns:
            response += "_"
        formula = f"{response} ~ {self.terms or _usual_terms(columns, len(y))}"
        keywords |= {"seed": self.seed, "backend": self.backend}
        # The fit takes X's index from the response. As elsewhere in scikit-learn, rows are paired by position.
        y = y if index_of(X) is None else pd.Series(y, X.index)
        weights = weights if index_of(weights) is None else weights.array
        self.fit_ = fit(formula, columns | {response: y}, family, self.method, weights, **keywords)
        return self

    def _columns(self, X: Any, reset: bool = False) -> dict[str, Any]:
        """A table keeps its dates and labels. An array holds numbers, and its columns are x0, x1 and so on."""
        if not reset:
            check_is_fitted(self)
        is_table = hasattr(type(X), "columns")
        X = validate_data(self, X, reset=reset, skip_check_array=is_table, dtype=np.float64)
        names = getattr(self, "feature_names_in_", None)
        names = [f"x{at}" for at in range(self.n_features_in_)] if names is None else names
        given = [X[name] for name in column_names(X)] if is_table else X.T
        columns = {name: read_column(values, name) for name, values in zip(names, given, strict=True)}
        for name, column in columns.items():
            if np.isnan(column.values).any():
                raise SmoothError(f"Column {name} of X holds NaN. Impute it, or drop those rows.")
        return columns

    def _mean(self, X: Any) -> Array:
        columns = self._columns(X)
        return self.fit_.smoother.mean(self.fit_.schema.read(columns))

    def predict_band(self, X: Any, level: float = 0.95, band: str = "pointwise") -> Any:
        """The frame of `Fit.predict`: `estimate`, `se`, `lower` and `upper`, with the index of a pandas `X`."""
        columns = self._columns(X)
        table = self.fit_.predict(columns, level, band)
        return table if index_of(X) is None else table.set_axis(X.index)


class SmoothRegressor(RegressorMixin, _Smooth):
    """`terms` is a formula's right side, by default a curve for each numeric column. The result is `fit_`."""

    def __init__(
        self,
        terms: str | None = None,
        family: Any = "gaussian",
        method: Any = None,
        sigma: str | None = None,
        seed: int = 0,
        backend: str = "auto",
        noise: str | None = None,
    ) -> None:
        self.terms, self.family, self.method = terms, family, method
        self.sigma, self.seed, self.backend, self.noise = sigma, seed, backend, noise

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """`weights` are precisions, and not the counts of repeated rows that `sample_weight` stands for."""
        return self._fit(
            X, validate_data(self, y=y, y_numeric=True), self.family, weights, sigma=self.sigma, noise=self.noise
        )

    def predict(self, X: Any) -> Array:
        return self._mean(X)


class SmoothClassifier(ClassifierMixin, _Smooth):
    """An additive logistic model for two classes. Its bands are for the probability of the second."""

    def __init__(self, terms: str | None = None, method: Any = None, seed: int = 0, backend: str = "auto") -> None:
        self.terms, self.method, self.seed, self.backend = terms, method, seed, backend

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """`weights` are the numbers of trials."""
        check_classification_targets(y := validate_data(self, y=y))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise SmoothError("Only binary classification is supported. For more classes, use OneVsRestClassifier.")
        if len(self.classes_) == 1:
            raise SmoothError("y has only one class. Pass rows of both classes.")
        return self._fit(X, codes, "binomial", weights)

    def predict_proba(self, X: Any) -> Array:
        chance = self._mean(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> Array:
        is_second = self._mean(X) > 0.5
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _usual_terms(columns: dict[str, Any], rows: int) -> str:
    distinct = {name: len(np.unique(column.values)) for name, column in columns.items()}
    curves = [name for name in columns if distinct[name] >= _LEAST_DISTINCT and not columns[name].is_labels(name)]
    curves = curves if _ROWS_FOR_A_CURVE * len(curves) <= rows else []
    terms = [f"s(`{name}`)" if name in curves else f"`{name}`" for name in columns if distinct[name] > 1]
    return " + ".join(terms) or "1"
