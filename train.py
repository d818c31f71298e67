"""Learn word vectors from your text: python train.py [CORPUS ...]. The same as `kw2v train`."""

import sys

from kw2v.cli.main import run

if __name__ == "__main__":
    run(["train", *sys.argv[1:]])
