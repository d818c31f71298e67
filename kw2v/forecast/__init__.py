"""Reading prices and headlines, aligning them by market close, and predicting the direction of a price."""
