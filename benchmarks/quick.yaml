# A ModernBERT with Muon on the data of small.yaml, to compare the time that each takes to reach a held-out loss.
stages:
  tass-data:
    kind: dataset
    train:
      es: $TUITBERT_DATA/tass2019/es/*_train.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_train.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_train.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_train.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_train.xml
    dev:
      es: $TUITBERT_DATA/tass2019/es/*_dev.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_dev.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_dev.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_dev.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_dev.xml
    test:
      es: $TUITBERT_DATA/tass2019/es/test.csv
      cr: $TUITBERT_DATA/tass2019/cr/*_test.xml

  irosva-data:
    kind: dataset
    train:
      es: $TUITBERT_DATA/irosva2019/*.es.training.csv
      mx: $TUITBERT_DATA/irosva2019/*.mx.training.csv
      cu: $TUITBERT_DATA/irosva2019/*.cu.training.csv
    test:
      es: $TUITBERT_DATA/irosva2019/*.es.test.csv
      mx: $TUITBERT_DATA/irosva2019/*.mx.test.csv
      cu: $TUITBERT_DATA/irosva2019/*.cu.test.csv
    gold: $TUITBERT_DATA/irosva2019/*.truth.csv

  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets/*.jsonl.gz, exclude: [tass-data, irosva-data] }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 8192 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  encoder:
    kind: pretrain
    data: tokens
    model: { architecture: modernbert, layers: 2, hidden: 192 }
    masking: { strategy: span, rate: 0.25 }
    pair_objective: none
    emoji_weight: 0 # only the masked loss is measured here
    sampled_softmax: 1024
    embedding_lr_factor: 0.4
    optimizer: { name: muon, lr: 0.006 }
    schedule: { name: warmup-stable-decay, warmup: 0.04, decay: 0.6 }
    batch_size: 128
    steps: 650
    resources: { precision: fp32 }
