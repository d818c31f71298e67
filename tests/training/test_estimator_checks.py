"""scikit-learn's estimator checks on `Word2Vec`.

`check_estimator` skips an estimator that takes text, so the checks are listed here. Those of numeric validation
(NaN, sparse input, dtypes and feature counts) do not apply.
"""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import kw2v

SETTINGS = {"dim": 4, "epochs": 1, "negatives": 5, "threads": 1}


def to_token_lists(rows):
    return [[f"{value:.1f}" for value in row] for row in np.asarray(rows)]


class NumericWord2Vec(kw2v.Word2Vec):
    """Reads each row of the checks' numeric data as a text."""

    def fit(self, X, y=None, **keywords):
        return super().fit(to_token_lists(X), y, **keywords)

    def partial_fit(self, X, y=None):
        return super().partial_fit(to_token_lists(X), y)

    def transform(self, X):
        return super().transform(to_token_lists(X))


@pytest.mark.parametrize(
    "check_name",
    """check_do_not_raise_errors_in_init_or_set_params check_estimator_cloneable check_estimator_repr
    check_estimator_tags_renamed check_estimators_unfitted check_get_feature_names_out_error check_get_params_invariance
    check_mixin_order check_no_attributes_set_in_init check_parameters_default_constructible check_set_params
    check_transformers_unfitted check_valid_tag_types""".split(),
)
def test_a_check_without_data_passes(check_name):
    getattr(estimator_checks, check_name)("Word2Vec", kw2v.Word2Vec(**SETTINGS))


@pytest.mark.parametrize(
    "check_name",
    """check_dict_unchanged check_dont_overwrite_parameters check_estimators_fit_returns_self
    check_estimators_overwrite_params check_estimators_pickle check_fit_check_is_fitted check_fit_idempotent
    check_fit_score_takes_y check_methods_sample_order_invariance check_methods_subset_invariance
    check_pipeline_consistency check_readonly_memmap_input""".split(),
)
def test_a_check_that_fits_passes(check_name):
    getattr(estimator_checks, check_name)("Word2Vec", NumericWord2Vec(**SETTINGS))
