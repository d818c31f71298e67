"""A textbook run in NumPy alone, which reproduces `preset="textbook"`. docs/method.md has the equations."""

import numpy as np

import kw2v

TEXTS = [
    "The harbour town lifts its tax on fishing boats",
    "Fishing boats leave the harbour before the storm",
    "The storm lifts boats onto the town square",
]
DIM = 8
EPOCHS = 20
LEARNING_RATE = 0.1
SEED = 1
SOS_ID, EOS_ID = 2, 3

model = kw2v.Word2Vec(dim=DIM, epochs=EPOCHS, seed=SEED, preset="textbook").fit(TEXTS)
sequences = [[SOS_ID, *model.vectors_.ids([text])[0].tolist(), EOS_ID] for text in TEXTS]
noise = kw2v.noise_distribution(sequences)

rng = np.random.default_rng(SEED)
w1, w2 = ((rng.random((len(noise), DIM), np.float32) - 0.5) * 2 / DIM for _ in range(2))
losses = []
for epoch in range(EPOCHS):
    fake_centers = iter(kw2v.draw_fake_centers(noise, sum(map(len, sequences)), SEED, epoch))
    loss = 0.0
    for sequence in sequences:
        for position, true_center in enumerate(sequence):
            contexts = kw2v.contexts_of(sequence, position)
            for center, label in ((true_center, 1), (next(fake_centers), 0)):
                probabilities = 1 / (1 + np.exp(-w2[contexts] @ w1[center]))
                loss -= np.mean(np.log(probabilities if label else 1 - probabilities))
                errors = (probabilities - label) / len(contexts)
                center_gradient = errors @ w2[contexts]
                np.subtract.at(w2, contexts, LEARNING_RATE * np.outer(errors, w1[center]))
                w1[center] -= LEARNING_RATE * center_gradient
    losses.append(loss)

print(f"The last epoch's loss: {losses[-1]:.4f} in NumPy, and {model.losses_[-1]:.4f} from kw2v")
