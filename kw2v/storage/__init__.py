"""The model directory: its schema, checksums, readers and writers."""
