"""The command line: one module per command. The only package that writes to stdout."""
