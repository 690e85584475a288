# The pipeline from end to end: a WordPiece tokenizer, a BERT pretrained under ZeRO with LAMB, and then models for
# sentiment, irony and summaries. The data is synthetic and model-labelled, so the scores only show that it all works.
# demo-modern is the faster recipe, with ModernBERT and Muon. Paths are relative to this file, and may be globs.
seed: 0

stages:
  demo-sentiment-data:
    kind: dataset
    train: [demo-data/sentiment-train.tsv]
    dev: [demo-data/sentiment-dev.tsv]
    test: [demo-data/sentiment-test.tsv] # unlabelled, so it gets predictions instead of scores

  demo-irony-data: # no dev split: a stratified one is held out of train
    kind: dataset
    train: # each variant of Spanish is scored on its own
      es: demo-data/irony-es.csv
      mx: demo-data/irony-mx.csv
    dev_share: 0.2

  demo-news-data:
    kind: dataset
    train: [demo-data/news.jsonl] # documents with their summaries
    dev_share: 0.25

  demo-tweets:
    kind: corpus
    files: [demo-data/tweets.jsonl, demo-data/sentiment-train.tsv] # a task's own texts help; their labels are not read
    exclude: [demo-sentiment-data, demo-irony-data] # their dev and test tweets stay out of pretraining

  demo-vocab: # WordPiece, with the tweet normalisation inside it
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
    model: { architecture: bert, preset: tiny } # or albert, modernbert
    embeddings: skip-gram # the table starts from word vectors trained on the same tweets; or random
    max_length: 96
    objective: masked # masked language modelling
    masking: { strategy: span, rate: 0.2 } # or token, word
    pair_objective: next-sentence # or order, none; it takes far more pairs than the demo has to learn this
    emoji_weight: 1 # also predict each tweet's hidden emoji and emoticons; 0 turns that off
    optimizer: { name: lamb, lr: 0.01 } # or adamw, muon
    schedule: { name: linear } # or cosine, noam, warmup-stable-decay
    batch_size: 16 # sequences per step, over all processes
    steps: 100 # or epochs
    probes: [demo-sentiment-data] # a linear probe is scored during training, to show whether it helps the task
    resources: # how the result is computed, never which result
      zero_stage: 2 # DeepSpeed shards the optimizer state and the gradients across the processes
      # processes: 2 # the default is one for each GPU, or one on a CPU
      checkpoint_every: 50
      log_every: 10

  demo-sentiment:
    kind: classify
    data: demo-sentiment-data
    encoder: demo-encoder # or demo-encoder@step50, a folder, or hub:org/name
    epochs: 14
    dropout: 0 # so short a training underfits

  demo-irony:
    kind: classify
    data: demo-irony-data
    encoder: demo-encoder
    epochs: 8
    dropout: 0

  demo-news:
    kind: summarize
    data: demo-news-data
    encoder: demo-encoder
    method: supervised # picks a document's key sentences; or coverage, siamese, shte, sha-nn, abstractive
    batch_size: 8

  demo-explain: # which words and attention heads the sentiment model relies on
    kind: explain
    classifier: demo-sentiment
    data: demo-sentiment-data # only its dev split is read
    lexicons: # optional
      polarity: demo-data/lexicon-polarity.tsv
      shifters: demo-data/lexicon-shifters.txt
      intensifiers: demo-data/lexicon-intensifiers.txt
