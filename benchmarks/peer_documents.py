"""Peers that need their own environment: model2vec pins an older tokenizers, and gensim an older Python.

Reads texts and queries from a JSON file, and writes their embeddings to an .npz file.
"""

import json
import sys
from pathlib import Path

import numpy as np


def embed_with_model2vec(texts: list[str], queries: list[str]) -> tuple[np.ndarray, np.ndarray]:
    from model2vec import StaticModel

    model = StaticModel.from_pretrained("minishlab/potion-base-8M", force_download=False)
    return model.encode(texts), model.encode(queries)


def embed_with_doc2vec(texts: list[list[str]], queries: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    documents = [TaggedDocument(tokens, [row]) for row, tokens in enumerate(texts)]
    model = Doc2Vec(documents, dm=0, min_count=2, epochs=20, workers=2)
    return model.dv.vectors, np.array(list(map(model.infer_vector, queries)))


if __name__ == "__main__":
    arguments = json.loads(sys.argv[1])
    embed = embed_with_model2vec if arguments["package"] == "model2vec" else embed_with_doc2vec
    np.savez(arguments["output"], *embed(*json.loads(Path(arguments["input"]).read_bytes())))
    print("{}")
