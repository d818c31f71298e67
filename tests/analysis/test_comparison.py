import numpy as np
from samples import make_topic_texts
from scipy.stats import ortho_group

import kw2v


def train_vectors(texts, seed):
    # With fewer dimensions than topics and phrases, the result would depend on the seed.
    return kw2v.train(texts, dim=16, seed=seed, threads=1).vectors


def test_a_rotated_space_has_no_change(cli):
    matrix = np.random.default_rng(0).normal(size=(50, 6))
    words = [f"w{index}" for index in range(50)]
    vectors = kw2v.WordVectors(words, matrix)
    rotated_vectors = kw2v.WordVectors(
        [*words[1:], "new"], np.roll(matrix, -1, axis=0) @ ortho_group.rvs(6, random_state=0)
    )
    comparison = kw2v.compare(vectors, rotated_vectors)
    assert comparison.changed["change"].max() < 1e-5
    assert comparison.compute_change("w1") < 1e-5
    assert comparison.compute_change("w0") is None
    assert (comparison.only_first, comparison.only_second) == (["w0"], ["new"])
    kw2v.export(vectors, "first.bin")
    kw2v.export(rotated_vectors, "second.bin")
    last_line = cli("compare", "first.bin", "second.bin").stdout.splitlines()[-1]
    assert last_line == "In the second; absent or below min_count in the first  new"


def test_swapped_words_rank_first_and_seeds_change_little(cli):
    swaps = {"storm": "goal", "goal": "storm"}
    texts = make_topic_texts(2000)
    swapped_texts = [" ".join(swaps.get(word, word) for word in text.split()) for text in make_topic_texts(2000, 1)]
    vectors = train_vectors(texts, 1)
    assert kw2v.compare(vectors, train_vectors(texts, 2)).changed["change"].max() < 0.15
    kw2v.export(vectors, "first.bin")
    kw2v.export(train_vectors(swapped_texts, 3), "second.bin")
    changed = cli("compare", "first.bin", "second.bin", "--json").parse_json()["changed"]
    assert {record["word"] for record in changed[:2]} == set(swaps)
    assert changed[1]["change"] > 0.8
    assert "(absent" not in cli("compare", "first.bin", "second.bin", "storm").stdout
