"""
Adapt text embeddings for search
================================

You have frozen embeddings, and some queries with the documents that answered them. People and
documents seldom use the same words. :class:`~kcml_plugins.methods.SearchAdapter` learns a linear
map that closes the gap, with no classes, no negatives and no learning rate.

The corpus here is generated, so that the page runs offline. It is built to show the effect; for
scores on real text, see :doc:`../results/index`.
"""

import itertools

import numpy as np

# What people say, and what the handbook calls it.
DEVICES = {"laptop": "notebook", "phone": "handset", "screen": "monitor", "printer": "printer"}
DEVICES |= {"mouse": "pointer", "wifi": "wireless", "camera": "webcam", "keyboard": "keyboard"}
FAULTS = {"dead": "power", "slow": "performance", "hot": "thermal", "loud": "noise"}
FAULTS |= {"stolen": "theft", "wet": "liquid", "locked": "locked", "cracked": "damage"}
OFFICES = ["lisbon", "oslo", "nairobi", "lima", "hanoi", "perth", "quebec", "seoul"]
CHATTER = ["please", "help", "again", "urgent", "today", "thanks", "why", "sorry"]

random = np.random.RandomState(0)
cases = random.permutation(list(itertools.product(DEVICES, FAULTS, OFFICES)))
questions = [f"{' '.join(case)} {' '.join(random.choice(CHATTER, 3))}" for case in cases]
articles = [f"{DEVICES[device]} {FAULTS[fault]} guide {office}" for device, fault, office in cases]

# %%
# Embed
# -----
# TF-IDF stands in for an encoder. With sentence-transformers, ``encode`` is
# ``SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode``.

from sklearn.feature_extraction.text import TfidfVectorizer

vectorizer = TfidfVectorizer(dtype=np.float32).fit(questions + articles)


def encode(texts):
    return vectorizer.transform(texts).toarray()


queries, documents = encode(questions), encode(articles)

# %%
# Adapt
# -----
# Here query i matches document i. Otherwise pass ``matches``, rows of a query's number and a
# document's, and perhaps their ``relevance``. Score on queries that the fit never saw, searching
# all the documents.

from kcml_framework import search_scores
from kcml_plugins.methods import SearchAdapter

known = queries[:400], documents[:400]
held_out = np.column_stack([np.arange(400, len(cases))] * 2)


def report(name, model):
    mapped = model.transform_queries(queries), model.transform_documents(documents)
    ndcg, mrr, recall = search_scores(*mapped, held_out, k=10)
    print(f"{name:14} nDCG@10 {ndcg:.2f}, MRR@10 {mrr:.2f}, recall@10 {recall:.2f}")


print(f"{'unadapted':14} nDCG@10 {search_scores(queries, documents, held_out).ndcg:.2f}")
adapter = SearchAdapter().fit(*known)
report("adapted", adapter)

# %%
# ``side="query"`` maps only the queries, so that an index which exists stays as it is.
# ``n_components`` trains a smaller embedding. ``MetricLearnerCV`` chooses the settings on held-out
# queries, and keeps the plain cosine if nothing beats it.

from kcml_framework import MetricLearnerCV

report("queries only", SearchAdapter(side="query").fit(*known))
report("24 dimensions", SearchAdapter(n_components=24).fit(*known))
report("tuned", MetricLearnerCV(cv=3).fit_search(*known))

# %%
# The adapter's problem is not convex, because a cosine scales each row to unit length. The softmax
# of squared distances is, and takes the same supervision. With every document in every list, its
# optimum is proven.

from kcml_framework import MetricLearner
from kcml_plugins.miners import MatchLists
from kcml_plugins.regularizers import Frobenius

convex = MetricLearner(Frobenius(prior="identity"), "softmax", MatchLists(400), normalize=True)
report("convex", convex.fit_search(*known))
print(adapter.solution_, convex.solution_, sep="\n")

# %%
# Index and search
# ----------------
# The mapped rows have unit length, so their inner product is the cosine. This step needs Faiss,
# which is the ``approximate`` extra.

import faiss

index = faiss.IndexFlatIP(documents.shape[1])
index.add(adapter.transform_documents(documents))

query = encode(["sorry, my laptop got wet in oslo"])
print("before:", articles[(query @ documents.T).argmax()])
print("after: ", articles[index.search(adapter.transform_queries(query), 1)[1][0, 0]])

# %%
# To run the map where KCML is not installed, :doc:`export it <../reference/export>`.
