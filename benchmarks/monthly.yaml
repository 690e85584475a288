# The monthly routine on three dated parts of the tweets: each month is read, encoded and learnt beside the older ones.
stages:
  july: { kind: corpus, files: &dumps $TUITBERT_DATA/tweets_more/*.jsonl.gz, until: 2018-07-31 }
  vocab: { kind: tokenizer, corpus: july, vocab_size: 4096 }
  july-tokens: { kind: encode, corpus: july, tokenizer: vocab }
  july-encoder:
    <<: &training
      kind: pretrain
      pair_objective: none
      emoji_weight: 0
      optimizer: { name: muon, lr: 0.003 }
      batch_size: 64
      steps: 150
    data: july-tokens
    model: { architecture: modernbert, layers: 1, hidden: 96 }

  # Each dump overlaps with the older ones.
  august: { kind: corpus, files: *dumps, until: 2018-08-31, exclude: [july] }
  august-tokens: { kind: encode, corpus: august, tokenizer: july-tokens }
  august-encoder: { <<: *training, init: july-encoder, data: { july-tokens: 0.3, august-tokens: 0.7 } }

  september: { kind: corpus, files: *dumps, until: 2018-09-30, exclude: [july, august] }
  september-tokens: { kind: encode, corpus: september, tokenizer: july-tokens }
  september-encoder:
    <<: *training
    init: august-encoder
    data: { july-tokens: 0.2, august-tokens: 0.2, september-tokens: 0.6 }
