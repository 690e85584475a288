"""A saved classifier's probabilities for the demo's dev texts, from our code and from stock transformers."""

import numpy as np
from transformers import pipeline

import tuitbert
from support import DEMO
from tuitbert.corpus.readers import read_records

DEV = list(read_records(DEMO / "sentiment-dev.tsv"))
TEXTS = [record.text for record in DEV]


def probabilities(folder, texts=TEXTS, contexts=None):
    return np.array([list(each.scores.values()) for each in tuitbert.load(folder).predict(texts, contexts)])


def assert_stock_pipeline_agrees(folder, contexts=None):
    texts = ["", "[CLS] 😂", "largo " * 300, *TEXTS[:5]]
    inputs = [{"text": text, "text_pair": contexts} for text in texts[1:]] if contexts else texts
    # The pipeline pads its batches, where our code packs them.
    stock = pipeline("text-classification", str(folder), top_k=None, truncation=True, trust_remote_code=True)
    theirs = [
        [each["score"] for each in sorted(row, key=lambda each: each["label"])] for row in stock(inputs, batch_size=8)
    ]
    ours = probabilities(folder, texts[1:], [contexts] * len(inputs)) if contexts else probabilities(folder, texts)
    np.testing.assert_allclose(theirs, ours, atol=1e-5)
