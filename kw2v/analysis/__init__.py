"""Evaluation, comparison, clustering and projection of vectors."""
