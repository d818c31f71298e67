"""The previous module of `disable_autotuning`."""

from kw2v.training.tf_data import disable_autotuning as disable_autotuning
