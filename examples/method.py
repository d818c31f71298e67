"""Run each step of skip-gram with negative sampling on three sentences. docs/method.md has the equations."""

import kw2v

texts = [
    "The harbour town lifts its tax on fishing boats",
    "Fishing boats leave the harbour before the storm",
    "The storm lifts boats onto the town square",
]

token_lists = [["<sos>", *kw2v.tokenize(text), "<eos>"] for text in texts]
vocabulary = ["<pad>", "<unk>", "<sos>", "<eos>", *sorted({word for tokens in token_lists for word in tokens[1:-1]})]
sequences = [[vocabulary.index(token) for token in tokens] for tokens in token_lists]
print("Ids:", sequences[0])
print("Contexts of 'lifts':", kw2v.contexts_of(token_lists[0], token_lists[0].index("lifts")))

noise = kw2v.noise_distribution(sequences)
print("Five fake centers:", [vocabulary[token_id] for token_id in kw2v.draw_fake_centers(noise, 5)])

couples = kw2v.labelled_couples(sequences[0], noise)
print("First couples:", [(vocabulary[center], vocabulary[context], label) for center, context, label in couples[:6]])
print("True couples in the corpus:", kw2v.count_couples(sequences))

model = kw2v.Word2Vec(dim=8, preset="textbook", epochs=100).fit(texts)
print(f"Loss: {model.losses_[0]:.1f} in the first epoch, {model.losses_[-1]:.1f} in the last")
print("Nearest to 'boats':", model.vectors_.most_similar("boats", topn=2))
