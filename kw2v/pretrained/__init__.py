"""Pretrained embeddings: hub downloads, alignment with a vocabulary, and sentence models."""
