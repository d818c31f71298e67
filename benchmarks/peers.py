"""Timed gensim and fastText jobs: PEER_PYTHON -m benchmarks.peers '{"job": NAME, ...}'

gensim has no build for Python 3.14, so this module runs on 3.13 and does not import kw2v.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

_GENSIM_PARAMETERS = {"dim": "vector_size", "negatives": "negative", "learning_rate": "alpha"}
_FASTTEXT_PARAMETERS = {
    "window": "ws",
    "negatives": "neg",
    "sample": "t",
    "min_count": "minCount",
    "epochs": "epoch",
    "learning_rate": "lr",
}


def train_gensim(corpus: str, output: str, threads: int, cbow: bool = False, **settings: object) -> dict[str, float]:
    """Train gensim in its fastest mode: from `corpus_file`, and without computing the loss."""
    from gensim.models import Word2Vec

    parameters = {_GENSIM_PARAMETERS.get(name, name): value for name, value in settings.items()}
    model = Word2Vec(sg=not cbow, workers=threads, **parameters)
    model.build_vocab(corpus_file=corpus)
    start_time = time.perf_counter()
    model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=model.epochs)
    seconds = time.perf_counter() - start_time
    model.wv.save_word2vec_format(output, binary=True)
    return {"train_seconds": seconds}


def build_fasttext_options(threads: int, **settings: object) -> dict[str, object]:
    parameters = {_FASTTEXT_PARAMETERS.get(name, name): value for name, value in settings.items()}
    return {"thread": threads, "verbose": 0, **parameters}


def train_fasttext(corpus: str, output: str, threads: int, **settings: object) -> None:
    """Train fastText with subwords, and write only the word vectors, not its 800 MB n-gram matrix."""
    import fasttext

    model = fasttext.train_unsupervised(corpus, "skipgram", **build_fasttext_options(threads, **settings))
    with open(output, "wb") as file:  # word2vec's binary format.
        file.write(f"{len(model.words)} {model.get_dimension()}\n".encode())
        file.writelines(f"{word} ".encode() + model[word].tobytes() + b"\n" for word in model.words)


def learn_gensim_phrases(corpus: str, **_: object) -> dict[str, float]:
    from gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, Phrases
    from gensim.models.word2vec import LineSentence

    start_time = time.perf_counter()
    Phrases(LineSentence(corpus), connector_words=ENGLISH_CONNECTOR_WORDS)
    return {"seconds": time.perf_counter() - start_time}


def run_named_job(jobs: dict[str, Callable[..., Any]]) -> None:
    """Call the job that the JSON command-line argument names, with its other keys, and print the result as JSON."""
    arguments = json.loads(sys.argv[1])
    print(json.dumps(jobs[arguments.pop("job")](**arguments)))


if __name__ == "__main__":
    run_named_job({"gensim": train_gensim, "fasttext": train_fasttext, "gensim_phrases": learn_gensim_phrases})
