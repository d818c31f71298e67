"""The forecaster's settings, in their own module so that `--help` does not import TensorFlow."""

from dataclasses import dataclass

from kw2v.settings import define_setting
from kw2v.training.downstream_settings import copy_word2vec_setting, define_epochs_setting

DEFAULT_FOLD_COUNT = 4


@dataclass(eq=False, repr=False, kw_only=True)
class ForecastSettings:
    architecture: str = define_setting("lstm", "the recurrent layer", ("lstm", "rnn"))
    window: int = define_setting(10, "number of days in the input of a prediction", (1, 10_000))
    epochs: int = define_epochs_setting(60)
    tokens: str = copy_word2vec_setting("tokens")
    threads: int = copy_word2vec_setting("threads")
    seed: int = copy_word2vec_setting("seed")
