# The demo with the faster pretraining recipe: ModernBERT, Muon, heavier masking and no pair objective. modern-base is
# the same at full size. The stages named demo-* are those of demo.yaml, so a store that has them reuses them.
#
#   tuitbert run demo-modern
#   tuitbert compare demo-sentiment modern-sentiment
#
# To edit it, run `tuitbert init demo` for the data, and then `tuitbert init demo-modern`.
seed: 0

stages:
  demo-sentiment-data:
    kind: dataset
    train: [demo-data/sentiment-train.tsv]
    dev: [demo-data/sentiment-dev.tsv]
    test: [demo-data/sentiment-test.tsv]
  demo-irony-data:
    kind: dataset
    train: { es: demo-data/irony-es.csv, mx: demo-data/irony-mx.csv }
    dev_share: 0.2
  demo-news-data: { kind: dataset, train: [demo-data/news.jsonl], dev_share: 0.25 }
  demo-tweets:
    kind: corpus
    files: [demo-data/tweets.jsonl, demo-data/sentiment-train.tsv]
    exclude: [demo-sentiment-data, demo-irony-data]
  demo-vocab: { kind: tokenizer, corpus: demo-tweets, vocab_size: 1000 }
  demo-tokens: { kind: encode, corpus: demo-tweets, tokenizer: demo-vocab }

  modern-encoder:
    kind: pretrain
    data: demo-tokens
    model: { architecture: modernbert, preset: tiny } # rotary positions, pre-norm, a gated feed-forward
    max_length: 96
    masking: { strategy: span, rate: 0.4 }
    pair_objective: none
    optimizer: { name: muon, lr: 0.005 } # orthogonalises the update of each weight matrix
    schedule: { name: warmup-stable-decay, decay: 0.4 }
    batch_size: 16
    steps: 100
    probes: [demo-sentiment-data]
    resources: { zero_stage: 2, checkpoint_every: 50, log_every: 10 }

  modern-sentiment: { kind: classify, data: demo-sentiment-data, encoder: modern-encoder, epochs: 8, dropout: 0 }
  modern-irony: { kind: classify, data: demo-irony-data, encoder: modern-encoder, epochs: 8, dropout: 0 }
  modern-news: { kind: summarize, data: demo-news-data, encoder: modern-encoder, batch_size: 8 }
