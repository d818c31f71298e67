"""Public calls that combine the lower layers."""
