"""The couple generator: from token ids to blocks of centers and contexts."""
