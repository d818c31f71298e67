"""Combining the members, and evaluating the result."""
