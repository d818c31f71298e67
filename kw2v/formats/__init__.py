"""Vector files, read to and written from words and arrays."""
