import pytest

from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.expressions import split_at_signs

WORDS = ["king", "man", "woman", "new", "york", "c++", "a+b", "-5", "queen"]


@pytest.mark.parametrize(
    ("query", "expected_terms"),
    [
        ("king - man + woman", [("king", 1), ("man", -1), ("woman", 1)]),
        ("king-man+woman", [("king", 1), ("man", -1), ("woman", 1)]),
        ("-man New York − c++ +a+b", [("man New York", -1), ("c++", -1), ("a", 1), ("b", 1)]),
        ("well-known", [("well-known", 1)]),
        ("A+B", [("A+B", 1)]),
        ("king -5", [("king -5", 1)]),
        ("-7", [("-7", 1)]),
        ("-", [("-", 1)]),
    ],
)
def test_a_query_is_split_at_signs_outside_words(query, expected_terms):
    assert split_at_signs(query, Vocabulary(WORDS)) == expected_terms
