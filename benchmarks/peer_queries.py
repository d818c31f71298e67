"""Times gensim's queries and file operations: PEER_PYTHON -m benchmarks.peer_queries '{"directory": ...}'"""

import itertools
import json
import sys
import timeit
from collections.abc import Callable
from pathlib import Path


def time_gensim(directory: str, analogies: str | None, restrict_vocab: int, repeat_count: int) -> dict[str, float]:
    """Return the best seconds of each job of benchmarks/queries.py, on the files that it wrote to `directory`."""
    from gensim.models import KeyedVectors
    from gensim.utils import simple_preprocess

    vectors = KeyedVectors.load_word2vec_format(f"{directory}/vectors.bin", binary=True)
    words = vectors.index_to_key[:1000]
    texts = json.loads(Path(directory, "texts.json").read_bytes())
    jobs: dict[str, Callable[[], object]] = {
        "load text": lambda: KeyedVectors.load_word2vec_format(f"{directory}/vectors.txt"),
        "load binary": lambda: KeyedVectors.load_word2vec_format(f"{directory}/vectors.bin", binary=True),
        "write text": lambda: vectors.save_word2vec_format(f"{directory}/scratch.txt"),
        "1,000 neighbour queries, batched": lambda: [vectors.most_similar(word) for word in words],
        "1,000 neighbour queries, singly": lambda: [vectors.most_similar(word) for word in words],
        "tokenize 1,000 texts, singly": lambda: [simple_preprocess(text) for text in texts],
        "1,000 text vectors, singly": lambda: [
            vectors.get_mean_vector(simple_preprocess(text) or ["a"]) for text in texts
        ],
        "1,000 lookups": lambda: [vectors[word] for word in words],
        "1,000 misses": lambda: [f"{word}qq" in vectors for word in words],
        "1,000 similarities": lambda: [vectors.similarity(*pair) for pair in itertools.pairwise(words)],
        "score analogies": lambda: analogies and vectors.evaluate_word_analogies(analogies, restrict_vocab),
    }
    return {name: min(timeit.repeat(job, "gc.enable()", number=1, repeat=repeat_count)) for name, job in jobs.items()}


if __name__ == "__main__":
    print(json.dumps(time_gensim(**json.loads(sys.argv[1]))))
