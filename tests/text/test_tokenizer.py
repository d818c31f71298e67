import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_topic_texts, read_document_tokens

import kw2v
from kw2v.arrays import to_string_array
from kw2v.text.batch_tokenizer import tokenize_texts
from kw2v.text.phrases import Phrases
from kw2v.text.special_tokens import UNKNOWN_ID
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG, LanguageTraits, build_tokenizer_config
from kw2v.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't say U.S. or S&P rose 3.5%!", "don't say u.s or s&p rose 3.5%"),
        ("fell -3.5% to $35, in 2010-2012 (-2)", "fell -3.5% to $35 in 2010 2012 -2"),
        (r"b'It\'s late\nin the R&amp;D lab &amp; dark'", "it's late in the r&d lab dark"),
        ('b"Nothing\'s new"', "nothing's new"),
        ("b'day party", "b'day party"),
        ('one<br />two <a href="x.html">three</a> 1 < 2 > 0', "one two three 1 2 0"),
        ("see https://example.com/a?b=c now", "see now"),
        ("don’t caf&eacute; well-known end.Start", "don't café well known end start"),
        ("ΟΔΟΣ İstanbul Рынок ﬁne １２", "οδος istanbul рынок fine 12"),
        ("很好吃 コーヒーが好き", "很 好 吃 コーヒー が 好 き"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("NA null None nan", "na null none nan"),
        ("x" * 101 + " kept", "kept"),
        ("... !? \0", ""),
        ("(XK-77-B), covid-19's F# c++. fine:) :-( mid-range", "xk-77-b covid-19's f# c++ fine :) :-( mid range"),
        ("card 5500005555555559 or 5500-0055-5555-5559, Jo.Doe+x@example.org in 2024", "card or in 2024"),
        ("card 4111 2012 1999 1111 or 3782 822463 10005, IBAN DE89 3704 0044 0532 0130 00", "card or iban de89"),
        ("a 06.12.34.56.78 b +44 20 7946 0958 c (555) 123-4567 d:555\u00a0123\u00a04567 e 0171 2012 3456", "a b c d e"),
        ("2010 2011 2012 2013 1 2 3 4 5 6 7 8 9", "2010 2011 2012 2013 1 2 3 4 5 6 7 8 9"),
        (
            "on 2024-01-31 10:30 (2010-2012) 3 rose 12.50 13.75 14.20",
            "on 2024 01 31 10 30 2010 2012 3 rose 12.50 13.75 14.20",
        ),
        ("doesn\x92t \x93c\x9cur\x94 isnâ€™t it&#146;s a\x96b", "doesn't cœur isn't it's a b"),
    ],
)
def test_tokenize_returns_the_expected_tokens(text, tokens):
    assert kw2v.tokenize(text) == kw2v.tokenize([text])[0] == tokens.split()


@given(st.text(max_size=40))
def test_composed_and_decomposed_text_give_the_same_words(text):
    assert kw2v.tokenize(unicodedata.normalize("NFC", text)) == kw2v.tokenize(unicodedata.normalize("NFD", text))


@given(st.lists(st.text("ab1 .,-'&%é\n很", max_size=15), min_size=1, max_size=8))
def test_batch_tokenization_equals_per_text_tokenization(texts):
    assert tokenize_texts(to_string_array(texts), DEFAULT_TOKENIZER_CONFIG).to_lists() == [
        tokenize_texts(to_string_array([text]), DEFAULT_TOKENIZER_CONFIG).to_lists()[0] for text in texts
    ]


@given(
    st.lists(st.text("abcdé", min_size=1, max_size=6), max_size=12),
    st.sampled_from([" ", ", ", "\u00a0", " - ", "/", "\t"]),
)
def test_words_are_recovered_for_any_separator(words, separator):
    assert kw2v.tokenize(separator.join(words).upper()) == words


@given(st.text("abIıAB.,", max_size=3), st.sampled_from(["words", "cased", "spaces"]), st.booleans())
def test_membership_agrees_with_batch_tokenization(word, tokens, is_turkish):
    vocabulary = Vocabulary(
        ["a", "B", "ı", "ab", "a.b"], build_tokenizer_config(tokens, LanguageTraits(is_turkish=is_turkish))
    )
    ids = vocabulary.get_id_list(vocabulary.tokenize_batch(to_string_array([word])).to_lists()[0])
    assert (word in vocabulary) == (len(ids) == 1 and ids != [UNKNOWN_ID])


def test_phrases_are_detected():
    words = {word for document in read_document_tokens(make_topic_texts(), phrases=True) for word in document}
    assert {word for word in words if "_" in word} == {"wall_street", "bank_of_england"}
    assert "street" not in words


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "of"]), max_size=9), min_size=1, max_size=4))
def test_joining_phrases_equals_a_reference_implementation(documents):
    phrases = [("a", "b"), ("c", "of", "a"), ("a", "a"), ("b", "c")]
    expected = []
    for words in documents:
        matches = [
            (rank, -start, len(phrase))
            for rank, phrase in enumerate(phrases)
            for start in range(len(words))
            if tuple(words[start : start + len(phrase)]) == phrase
        ]
        joined = list(words)
        for candidate in matches:
            span = set(range(-candidate[1], candidate[2] - candidate[1]))
            if all(candidate >= other for other in matches if span & set(range(-other[1], other[2] - other[1]))):
                joined[min(span) : max(span) + 1] = ["_".join(phrases[candidate[0]]), *[""] * (len(span) - 1)]
        expected.append([word for word in joined if word])
    tokens = Phrases(phrases, DEFAULT_TOKENIZER_CONFIG).join_batch(
        tokenize_texts(to_string_array([" ".join(words) for words in documents]), DEFAULT_TOKENIZER_CONFIG)
    )
    assert tokens.to_lists() == expected
    assert [Phrases(phrases, DEFAULT_TOKENIZER_CONFIG).join_tokens(list(words)) for words in documents] == expected
    assert tokens.indices.dtype == np.int32
