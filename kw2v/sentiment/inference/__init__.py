"""Predicting with NumPy. Nothing here imports TensorFlow or scikit-learn."""
