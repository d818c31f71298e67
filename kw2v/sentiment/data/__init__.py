"""Labelled texts: reading, encoding and splitting."""
