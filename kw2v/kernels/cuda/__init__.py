"""The fused train step on an NVIDIA GPU."""
