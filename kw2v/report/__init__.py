"""Renders results as plots and HTML pages."""
