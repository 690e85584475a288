# Every stage, on a few hundred synthetic, model-labelled tweets. It shows that the machinery works;
# its scores mean nothing. Paths are relative to this file, and may be globs.
seed: 0

stages:
  demo-sentiment-data:
    kind: dataset
    train: [demo-data/sentiment-train.tsv]
    dev: [demo-data/sentiment-dev.tsv]
    test: [demo-data/sentiment-test.tsv] # unlabelled, so it gets predictions instead of scores

  demo-irony-data: # no dev split: a stratified one is held out of train
    kind: dataset
    train: # each variant is scored on its own
      es: demo-data/irony-es.csv
      mx: demo-data/irony-mx.csv
    dev_share: 0.2

  demo-tweets:
    kind: corpus
    files: [demo-data/tweets.jsonl]
    exclude: [demo-sentiment-data, demo-irony-data] # their dev and test tweets stay out of pretraining

  demo-vocab:
    kind: tokenizer
    corpus: demo-tweets
    vocab_size: 1000

  demo-tokens:
    kind: encode
    corpus: demo-tweets
    tokenizer: demo-vocab

  demo-encoder:
    kind: pretrain
    data: demo-tokens
    model: { preset: tiny, architecture: modernbert } # or bert, albert
    max_length: 96
    masking: { strategy: span, rate: 0.4 } # or token, word
    pair_objective: none # or next-sentence, order
    optimizer: { name: muon, lr: 0.005 } # or lamb, adamw
    schedule: { name: warmup-stable-decay, decay: 0.4 } # or linear, cosine, noam
    batch_size: 32 # sequences per step, over all processes
    steps: 150 # or epochs
    probes: [demo-sentiment-data] # scored as it trains, to show whether that helps
    resources: { zero_stage: 2, checkpoint_every: 50, log_every: 10 } # never changes the result

  demo-sentiment:
    kind: classify
    data: demo-sentiment-data
    encoder: demo-encoder # or demo-encoder@step100, a folder, or hub:org/name
    epochs: 8

  demo-irony:
    kind: classify
    data: demo-irony-data
    encoder: demo-encoder
    epochs: 8

  demo-news-data:
    kind: dataset
    train: [demo-data/news.jsonl] # documents with their summaries
    dev_share: 0.25

  demo-news:
    kind: summarize
    data: demo-news-data
    encoder: demo-encoder
    method: supervised # or siamese, shte, sha-nn
    batch_size: 8

  demo-explain:
    kind: explain
    classifier: demo-sentiment
    data: demo-sentiment-data # only its dev split is read
    lexicons: # optional
      polarity: demo-data/lexicon-polarity.tsv
      shifters: demo-data/lexicon-shifters.txt
      intensifiers: demo-data/lexicon-intensifiers.txt
