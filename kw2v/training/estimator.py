"""The base class of the estimators, with scikit-learn's conventions for text input."""

import copy
from typing import Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from kw2v.vectors.word_vectors import WordVectors


class TextEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clone the estimator. Parameters that are fitted models, such as `vectors`, are shared and stay fitted."""
        models = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if isinstance(value, TextEstimator | WordVectors)
        }
        without_models = copy.copy(self).set_params(**dict.fromkeys(models))
        cloned: Self = BaseEstimator.__sklearn_clone__(without_models).set_params(**models)
        return cloned
