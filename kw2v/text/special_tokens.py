"""The special tokens, whose ids precede those of all words."""

SPECIAL_TOKENS = ("<pad>", "<unk>", "<sos>", "<eos>")
PAD_ID, UNKNOWN_ID, SOS_ID, EOS_ID = range(len(SPECIAL_TOKENS))
FIRST_WORD_ID = len(SPECIAL_TOKENS)
