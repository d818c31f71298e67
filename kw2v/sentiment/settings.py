"""The classifier's settings. A separate module, so that `--help` imports neither scikit-learn nor TensorFlow."""

from dataclasses import dataclass

from kw2v.settings import define_setting
from kw2v.training.downstream_settings import copy_word2vec_setting, define_epochs_setting

MIN_LONG_TEXT_TOKENS = 60  # Above this mean, character n-grams are slow and add little accuracy.
MAX_CLASSES = 200
UNIT_COUNT = 64  # The width of a recurrent layer, and of the first layer of "bow".
DEFAULT_TEST_FRACTION = 0.2


@dataclass(eq=False, repr=False, kw_only=True)
class SentimentSettings:
    architecture: str = define_setting(
        "combined",
        "the model; combined is an ensemble of a convolutional network and linear models of n-grams and embeddings",
        ("combined", "lstm", "rnn", "bow"),
    )
    max_tokens: int = define_setting(400, "number of tokens of each text that the network reads", (1, 100_000))
    epochs: int = define_epochs_setting(60)
    label_separator: str = define_setting(
        "auto", "what separates several labels in one cell", ("auto", "none", ";", "|", ",")
    )
    tokens: str = copy_word2vec_setting("tokens")
    threads: int = copy_word2vec_setting("threads")
    seed: int = copy_word2vec_setting("seed")
