# Every kind of artifact and every stored model format, as small as they come.
stages:
  labelled:
    kind: dataset
    train: data/sentiment-train.tsv
    dev: data/sentiment-dev.tsv
    test: data/sentiment-test.tsv
  topics:
    kind: dataset
    train: { es: data/irony-es.csv, mx: data/irony-mx.csv }
    context: true
    columns: { context: id } # the demo has no topics, and any second text will do
  articles: { kind: dataset, train: data/news.jsonl }
  tweets: { kind: corpus, files: data/tweets.jsonl, exclude: labelled }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 300 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }
  words: { kind: vectors, corpus: tweets, width: 8, epochs: 5, vocab_size: 200 }

  bert: &pretraining
    kind: pretrain
    data: tokens
    model: { layers: 2, hidden: 8, heads: 2, dropout: 0.1 }
    max_length: 48
    batch_size: 8
    steps: 10
    resources: { precision: fp32, zero_stage: 2, checkpoint_every: 10, log_every: 1 }
  half-pretrained: *pretraining # stopped at step 5
  albert: { <<: *pretraining, model: { architecture: albert, layers: 2, hidden: 8, heads: 2, embedding: 4 } }
  research:
    <<: *pretraining
    model:
      { layers: 2, hidden: 8, heads: 2, position_encoding: relative, attention: entmax,
        memory: { layers: [1], keys: 4, nearest: 2, width: 4 } }

  on-bert: &tuning
    { kind: classify, data: labelled, encoder: bert, epochs: 2, lr: 0.01, resources: &exact { precision: fp32 } }
  half-tuned: *tuning # stopped at step 1
  on-albert: { <<: *tuning, encoder: albert, data: topics }
  on-research: { <<: *tuning, encoder: research, pooling: label, layer_mix: true }
  on-roberta: { <<: *tuning, encoder: ./roberta }
  pooled-roberta: { <<: *tuning, encoder: ./roberta, pooling: mean }
  te: &shallow { kind: classify, data: labelled, method: te, vectors: words, epochs: 1, resources: *exact }
  dan: { <<: *shallow, method: dan }
  att-lstm: { <<: *shallow, method: att-lstm }
  tfidf: { kind: classify, data: topics, method: tfidf }
  average: { kind: classify, data: labelled, method: average, members: [on-bert, dan], tune_bias: true }

  supervised: &summarizing { kind: summarize, data: articles, encoder: bert, epochs: 1, resources: *exact }
  siamese: { <<: *summarizing, method: siamese }
  why: { kind: explain, classifier: on-bert, data: labelled, rows: 8 }

  muon: &modern
    <<: *pretraining
    model: { architecture: modernbert, layers: 1, hidden: 8, heads: 2 }
    optimizer: { name: muon }
    masking: { rate: 0.4 }
    pair_objective: none
    schedule: { name: warmup-stable-decay }
  half-muon: *modern # stopped at step 5
  two-way: { <<: *pretraining, objective: two-way, pair_objective: none, steps: 2 }
  permutation: { <<: *pretraining, objective: permutation, steps: 2 }
  taught: { <<: *modern, teacher: bert, probes: labelled, steps: 2 }
  continued: { <<: *pretraining, init: bert, steps: 2 }
  branched: { kind: pretrain, data: tokens, resume_from: muon@step10, steps: 12, batch_size: 8, max_length: 48, resources: *exact }

  topic-tags: { kind: dataset, train: data/tasks.jsonl, task: multi-label, columns: { label: topics }, dev_share: 0.3 }
  ratings: { kind: dataset, train: data/tasks.jsonl, task: regression, columns: { label: stars }, dev_share: 0.3 }
  entities: { kind: dataset, train: data/tasks.jsonl, task: tagging, columns: { label: spans }, dev_share: 0.3 }
  on-muon: &usual { kind: classify, data: labelled, encoder: muon, resources: *exact }
  half-on-muon: *usual # stopped in its second epoch of three
  on-two-way: { <<: *tuning, encoder: two-way }
  multi-label: { <<: *tuning, data: topic-tags }
  regression: { <<: *tuning, data: ratings }
  tagger: { <<: *tuning, data: entities }
  lstm: { <<: *shallow, method: lstm, data: topics, pooling: co-attention }
  cnn: { <<: *shallow, method: cnn, seeds: 2 }
  frozen: { kind: classify, data: labelled, method: frozen, encoder: bert, folds: 3, calibrate: true }
  prototypes: { kind: classify, method: prototypes, encoder: muon, phrases: &phrases { N: fatal, NEU: normal, P: genial } }
  zero-shot: { kind: classify, method: zero-shot, encoder: bert, phrases: *phrases }
  student: { <<: *tuning, encoder: muon, teacher: on-bert, corpus: tweets, teacher_examples: 64 }
  exported: { kind: export, model: on-muon, precision: int8, corpus: tweets, min_agreement: 0, max_loss: 100 }
  exported-encoder: { kind: export, model: bert }
  coverage: { kind: summarize, data: articles, method: coverage, epochs: 1, resources: *exact }
  shte: { <<: *summarizing, method: shte }
  abstractive: { <<: *summarizing, method: abstractive, max_length: 48, beams: 1 }

  # Every label of these is a coin flip, so a score above chance rests on rows that the model learnt.
  coins: { kind: dataset, train: data/coins.csv, dev_share: 0.4 }
  twice: { kind: dataset, train: [data/coins.csv, data/coins-again.csv], dev_share: 0.2 }
  overlapping: { kind: dataset, train: data/coins.csv, dev: data/coins-other.csv, test: [data/coins-again.csv, data/coins-last.csv] }
  coins-refitted: &linear { kind: classify, data: coins, method: tfidf, refit: true }
  coins-average: { kind: classify, data: coins, method: average, members: [coins-refitted, coins-refitted] }
  coins-folds: { kind: classify, data: coins, method: frozen, encoder: bert, folds: 3 }
  coins-export: { kind: export, model: coins-folds }
  coins-twice: { <<: *linear, data: twice, refit: false, folds: 3 }
  coins-overlapping: { <<: *linear, data: overlapping, refit: false }
  unscreened: { kind: corpus, files: [data/tweets.jsonl, data/sentiment-dev.tsv] }
