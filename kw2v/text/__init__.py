"""The tokenizer, vocabulary, phrases and subwords. Nothing in this package does I/O."""
