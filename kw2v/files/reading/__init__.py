"""From any input to Arrow tables or lines of text."""
