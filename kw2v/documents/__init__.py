"""Embeddings, search, topics and duplicates of whole texts."""
