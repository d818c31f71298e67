"""Classifiers of each architecture saved by release 0.2.0 still give the probabilities that it recorded."""

import json
from pathlib import Path

import numpy as np
import pytest

import kw2v

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "format-2-classifiers"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", ["combined", "combined-long", "lstm", "rnn", "bow"])
def test_stored_classifier_gives_unchanged_probabilities(name):
    classifier = kw2v.SentimentClassifier.load(FIXTURE_DIRECTORY / name)
    expected = EXPECTED["models"][name]
    assert classifier.classes_.tolist() == expected["classes"]
    np.testing.assert_allclose(classifier.predict_proba(EXPECTED["texts"]), expected["probabilities"], atol=1e-5)
