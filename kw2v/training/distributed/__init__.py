"""Data-parallel training on the workers that an MPI launcher starts."""
