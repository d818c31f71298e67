"""`WordVectors` and nearest-neighbour search."""
