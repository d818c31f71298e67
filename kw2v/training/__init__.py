"""Word2vec training: automatic settings, the trainer, the graph backend, checkpoints and clusters."""
