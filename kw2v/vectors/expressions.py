"""Word arithmetic in a query string. The words page applies the same rules, in report/assets/word_search.js."""

import re

from kw2v.text.vocabulary import Vocabulary

_SIGNS = {"+": 1, "-": -1, "−": -1, "–": -1}


def split_at_signs(query: str, vocabulary: Vocabulary) -> list[tuple[str, int]]:
    """Return the (operand, sign) pairs of a `query` such as "new york - usa + france" or "king-man+woman".

    A vocabulary word, a hyphenated word, or any other query with one operand is returned whole, with the sign 1.
    """
    if _SIGNS.keys().isdisjoint(query) or query in vocabulary.token_to_id:
        return [(query, 1)]
    operands: list[tuple[list[str], int]] = [([], 1)]
    for pre_token in query.split():
        is_word = vocabulary.tokenizer_config.fold_case(pre_token) in vocabulary.token_to_id
        pattern = "([-−+])" if re.search(r".\+[^+]", pre_token) else "^([-−+])"
        for part in [pre_token] if is_word else filter(None, re.split(pattern, pre_token)):
            if part in _SIGNS:
                operands.append(([], _SIGNS[part]))
            else:
                operands[-1][0].append(part)
    terms = [(" ".join(parts), sign) for parts, sign in operands if parts]
    return terms if len(terms) > 1 else [(query, 1)]
