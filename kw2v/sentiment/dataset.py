from kw2v.sentiment.data.tables import read_labelled as read_labelled
