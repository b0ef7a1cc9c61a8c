"""
Adapt text embeddings for search
================================

A general embedding measures everything about a text, while a search usually cares about one thing.
A learned metric is a linear map on top of the embedding that keeps that thing.

The corpus here is generated, so that the page runs offline: support tickets in which the problem
is a few words among many about the device and the customer's mood. It is built to show the effect,
and its scores say nothing about real text.
"""

import numpy as np

PROBLEMS = {
    "billing": "invoice charged refund payment card overcharged receipt subscription",
    "login": "password locked reset username credentials verification signin code",
    "delivery": "parcel courier tracking shipped late address warehouse lost",
    "battery": "battery drains charger overheats power cable percent unplugged",
    "display": "screen flickers pixels brightness cracked dim blank backlight",
}
DEVICES = [
    "laptop keyboard trackpad office notebook lid",
    "phone pocket calls mobile sim handset",
    "tablet stylus reading drawing sofa cover",
    "watch wrist strap running steps fitness",
]
MOODS = [
    "please kindly thanks grateful regards appreciate",
    "unacceptable furious terrible immediately complaint worst",
    "hey just wondering maybe somehow cheers",
]
random = np.random.RandomState(0)


def ticket(problem):
    pools = (PROBLEMS[problem], 3), (random.choice(DEVICES), 6), (random.choice(MOODS), 6)
    words = [word for pool, count in pools for word in random.choice(pool.split(), count)]
    return " ".join(random.permutation(words))


labels = random.choice(list(PROBLEMS), 600)
texts = [ticket(problem) for problem in labels]
known, new = slice(0, 400), slice(400, None)

# %%
# Embed
# -----
# TF-IDF and a truncated SVD stand in for an encoder. With a sentence encoder, set ``embeddings`` to
# its output, an array with a row for each text, and change nothing below.

from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

encoder = make_pipeline(TfidfVectorizer(), TruncatedSVD(32, random_state=0), Normalizer())
embeddings = encoder.fit(texts[known]).transform(texts)

# %%
# Adapt
# -----
# The ``mixed_triplets`` miner draws a whole class together, as search needs. ``normalize=True``
# gives rows of unit length, ready for a cosine index.

from kcml_framework import MetricLearner, map_at_r, recall_at_k
from kcml_framework.evaluation.plots import plot_before_after
from kcml_plugins.miners import MixedTriplets

adapter = MetricLearner(loss="squared_hinge", miner=MixedTriplets(3, 5), normalize=True)
adapted = adapter.fit(embeddings[known], labels[known]).transform(embeddings)

for name, vectors in (("embedding", embeddings), ("adapted", adapted)):
    search = {"gallery": vectors[known], "gallery_labels": labels[known]}
    recall = recall_at_k(vectors[new], labels[new], k=1, **search)
    precision = map_at_r(vectors[new], labels[new], **search)
    print(f"{name:10} recall@1 {recall:.2f}, MAP@R {precision:.2f}")

plot_before_after(adapter.metric_, embeddings[new], labels[new])

# %%
# Search
# ------
# Map queries and documents with the same metric. On real text, also score classes that were left
# out of training: a metric keeps what separates the classes that it saw, and may drop the rest.

query = encoder.transform(
    ["unacceptable, the worst laptop keyboard in the office wants a password"]
)
for name, rows, vector in (
    ("embedding", embeddings[known], query[0]),
    ("adapted", adapted[known], adapter.transform(query)[0]),
):
    print(f"{name:10}", *labels[np.argsort(-rows @ vector)[:6]])
