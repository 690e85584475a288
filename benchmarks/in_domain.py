"""The share of texts of each kind that a `frozen` model of 150 TASS labels marks as in its domain, over 20 draws.

TUITBERT_DATA=data python benchmarks/in_domain.py
"""

import os
import random
import string
from pathlib import Path

import numpy as np
from draws import draw, pooled, read, task
from in_process import MINILM, examples

from tuitbert.finetune.classify.methods.frozen import shared_vectors
from tuitbert.scoring.domain import Domain

random.seed(0)
(train, dev), vectors_of = map(pooled, task("tass")), shared_vectors(MINILM, "auto", 128, "cpu")
news = read(Path(os.environ["TUITBERT_DATA"]) / "summarization/es_news_dev.tar.gz")
words = ["".join(random.choices(string.ascii_lowercase, k=random.randint(3, 9))) for _ in range(1000)]
kinds = {
    "TASS dev": [row.text for row in dev],
    "random letters": [" ".join(random.sample(words, random.randint(1, 8))) for _ in range(150)],
    "news summaries": [row.summary for row in draw(news, 0)],
    "IroSvA test": [row.text for row in pooled(task("irosva")[1])],
}
draws = [examples(draw(train, number), ["N", "NEU", "P"]) for number in range(20)]
domains = [Domain.fit(each.texts, vectors_of(each.texts), each.targets) for each in draws]
for kind, texts in kinds.items():
    both = np.mean([domain.contains(texts, vectors_of(texts)) for domain in domains])
    spelling = np.mean([domain.has_known_spelling(texts) for domain in domains])
    print(f"{kind:15} {both:.0%}; by spelling alone {spelling:.0%}")
