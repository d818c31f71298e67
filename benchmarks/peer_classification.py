"""fastText's supervised classifier, in the peer environment. Prints one JSON object."""

import json
import sys
import timeit
from pathlib import Path

import fasttext


def train_model(training: str, test: str, model: str) -> dict[str, float]:
    classifier = fasttext.train_supervised(training, epoch=25, lr=0.5, wordNgrams=2, bucket=200_000, verbose=0)
    classifier.save_model(model)
    return {"accuracy": classifier.test(test)[1]}


def time_predictions(model: str, texts: str) -> dict[str, float]:
    """Warm up on every line of the file `texts`, then return the latency of one prediction, in seconds."""
    classifier = fasttext.load_model(model)
    lines = Path(texts).read_text(encoding="utf-8").splitlines()
    classifier.predict(lines)
    return {"seconds": min(timeit.repeat(lambda: classifier.predict(lines[:1]), number=1))}


if __name__ == "__main__":
    arguments = json.loads(sys.argv[1])
    print(json.dumps(train_model(**arguments) if "training" in arguments else time_predictions(**arguments)))
