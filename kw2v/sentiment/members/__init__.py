"""Training each of the ensemble's members."""
