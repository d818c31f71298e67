"""The fused train step on the CPU."""
