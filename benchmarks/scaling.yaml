# A ladder of pilots on real tweets, and the run that it advises for eight times the largest pilot's compute.
stages:
  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets/*.jsonl.gz }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 8192, sample: 100000 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  advised: &training
    kind: pretrain
    data: tokens
    model: { architecture: modernbert, layers: 5, hidden: 320 }
    masking: { rate: 0.25 }
    pair_objective: none
    emoji_weight: 0 # only the masked loss is measured here
    sampled_softmax: 1024
    embedding_lr_factor: 0.4
    optimizer: { name: muon, lr: 0.0024 }
    schedule: { name: warmup-stable-decay, warmup: 0.04, decay: 0.6 }
    batch_size: 64
    steps: 1955
  pilots:
    <<: *training
    kind: ladder
    model: { architecture: modernbert }
    sizes:
      - { layers: 2, hidden: 64 }
      - { layers: 2, hidden: 128 }
      - { layers: 3, hidden: 192 }
    optimizer: { name: muon, lr: 0.004 }
    steps: 1120
