"""Learn word vectors from your text: python train.py [CORPUS ...]. The same as `kw2v train`."""

import argparse
import sys

from kw2v.api.train import train
from kw2v.cli.main import run
from kw2v.cli.train import get_train_keywords


def train_from_arguments(arguments: argparse.Namespace) -> dict[str, object]:
    # `train` shows the whole pipeline: dataset, model, fit, vectors and export.
    return train(**get_train_keywords(arguments)).summary


if __name__ == "__main__":
    run(["train", *sys.argv[1:]], train_from_arguments)
