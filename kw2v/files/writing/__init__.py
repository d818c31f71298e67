"""Output tables, and atomic writes of files and directories."""
