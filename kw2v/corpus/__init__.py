"""Converting inputs to documents, and documents to token ids."""
