"""Recommend items for a basket, from a synthetic table of purchases in which each user buys from one category.

With your own file: kw2v train purchases.csv --column item --group-by user --order-by time
"""

import numpy as np
import pandas as pd

import kw2v

CATEGORY_COUNT = 20
ITEMS_PER_CATEGORY = 15
PURCHASE_COUNT = 20_000

rng = np.random.default_rng(0)
users = rng.integers(3000, size=PURCHASE_COUNT)
items = [f"SKU-{user % CATEGORY_COUNT}-{int(ITEMS_PER_CATEGORY * rng.random() ** 2)}" for user in users]
purchases = pd.DataFrame({"user": users, "item": items, "time": rng.permutation(PURCHASE_COUNT)})

vectors = kw2v.train(purchases, column="item", group_by="user", order_by="time").vectors
basket = ["SKU-7-1", "SKU-7-4"]
# `weighted=True` ranks by P(item | basket). `most_similar` finds substitutes instead, and ignores popularity, so it
# predicts the next purchase less accurately than a popularity ranking: see docs/benchmarks.md.
recommended = [item for item, _ in vectors.predict_contexts(basket, topn=5, weighted=True)]
print(f"Users who bought {' and '.join(basket)} may also buy:", ", ".join(recommended))
