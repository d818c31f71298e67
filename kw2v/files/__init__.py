"""Input files and DataFrames as Arrow tables, and atomic output."""
