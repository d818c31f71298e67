"""The base class of the estimators, with scikit-learn's conventions for text input."""

import copy
from typing import Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from kw2v.vectors.word_vectors import WordVectors


def _is_fitted(estimator: BaseEstimator) -> bool:
    return any(name.endswith("_") for name in vars(estimator))


class TextEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clone the estimator. A parameter that is a fitted model, such as `vectors`, stays fitted."""
        # A shallow copy shares the trained arrays, but has its own parameters.
        fitted_models = {
            name: value if isinstance(value, WordVectors) else copy.copy(value)
            for name, value in self.get_params(deep=False).items()
            if isinstance(value, WordVectors) or (isinstance(value, TextEstimator) and _is_fitted(value))
        }
        without_models = copy.copy(self).set_params(**dict.fromkeys(fitted_models))
        cloned: Self = BaseEstimator.__sklearn_clone__(without_models).set_params(**fitted_models)
        return cloned
