"""The couple generator and the fused train step. The only package that imports Numba."""
