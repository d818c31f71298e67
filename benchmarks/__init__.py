"""Benchmarks of kw2v against other libraries. See docs/benchmarks.md, or run: python -m benchmarks --help"""
