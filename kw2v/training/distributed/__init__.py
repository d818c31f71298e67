"""Data-parallel training on the workers that `TF_CONFIG` lists."""
