# Short pilots that each change one setting of `usual`, at about the same cost. docs/results.md compares them.
stages:
  tass-data: # the probes score a part held out of train, so no reported split takes part in the choice
    kind: dataset
    train: $TUITBERT_DATA/tass2019/*/*_train.xml
    dev_share: 0.3
  irosva-data: { kind: dataset, train: $TUITBERT_DATA/irosva2019/*.training.csv, dev_share: 0.3 }

  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets/*.jsonl.gz, exclude: [tass-data, irosva-data] }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 8192 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  usual: &usual
    kind: pretrain
    data: tokens
    model: { architecture: modernbert, layers: 2, hidden: 128 }
    masking: { strategy: span, rate: 0.25 }
    pair_objective: none
    optimizer: { name: muon, lr: 0.006 }
    schedule: { warmup: 0.04 }
    batch_size: 128
    steps: 400
    probes: [tass-data, irosva-data]

  steady: { <<: *usual, schedule: { name: warmup-stable-decay, warmup: 0.04, decay: 0.4 } }
  batch-64: { <<: *usual, batch_size: 64, steps: 800 }
  deeper: { <<: *usual, model: { architecture: modernbert, layers: 4, hidden: 96, heads: 2 } }
  mask-15: { <<: *usual, masking: { strategy: span, rate: 0.15 }, steps: 450 }
  mask-40: { <<: *usual, masking: { strategy: span, rate: 0.4 }, steps: 340 }
  pairs: { <<: *usual, pair_objective: next-sentence }

  two-way: { <<: *usual, objective: two-way, steps: 120 }
  permutation: { <<: *usual, objective: permutation, steps: 360 }
  window: { <<: *usual, model: { architecture: modernbert, layers: 2, hidden: 128, window: 3 } }
  disagreement: { <<: *usual, disagreement: 1 }

  vocab-4k: { kind: tokenizer, corpus: tweets, vocab_size: 4096 }
  tokens-4k: { kind: encode, corpus: tweets, tokenizer: vocab-4k }
  pieces-4k: { <<: *usual, data: tokens-4k, steps: 430 }

  chatty-tweets:
    kind: corpus
    files:
      - $TUITBERT_DATA/tweets/emoji_masked.jsonl.gz
      - $TUITBERT_DATA/tweets/es_*.jsonl.gz
      - $TUITBERT_DATA/tweets/*_replies.jsonl.gz
      - $TUITBERT_DATA/tweets/ve_bank.jsonl.gz
      - $TUITBERT_DATA/tass2019/*/*_train.xml
      - $TUITBERT_DATA/irosva2019/*.training.csv
    exclude: [tass-data, irosva-data]
  chatty-tokens: { kind: encode, corpus: chatty-tweets, tokenizer: vocab }
  chatty: { <<: *usual, data: chatty-tokens, steps: 520 }
