"""Keras layers and SavedModels that users embed in their own models."""
