# Encoders from raw tweets, without outside weights, and classifiers and a tagger made from them.
# The stage `encoder` is the quick one. To fine-tune another, add for example --set tass-network.encoder=long.
stages:
  tass-data: # the official dev split is scored as test, and a part held out of train chooses the model
    kind: dataset
    train:
      es: $TUITBERT_DATA/tass2019/es/*_train.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_train.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_train.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_train.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_train.xml
    test:
      es: $TUITBERT_DATA/tass2019/es/*_dev.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_dev.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_dev.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_dev.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_dev.xml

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
    context: true # the topic

  entities-data:
    kind: dataset
    task: tagging
    train: $TUITBERT_DATA/xlime/ner_train.txt
    test: $TUITBERT_DATA/xlime/ner_dev.txt

  tweets:
    kind: corpus
    files:
      - $TUITBERT_DATA/tweets_more/*.jsonl.gz
      - $TUITBERT_DATA/tweets/*.jsonl.gz
    exclude: [tass-data, irosva-data, entities-data]
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 32768, sample: 400000 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  encoder: &encoder
    kind: pretrain
    data: tokens
    model: { architecture: modernbert, layers: 2, hidden: 256 }
    masking: { rate: 0.25 }
    pair_objective: none
    emoji_share: 0.4
    optimizer: { name: muon, lr: 0.004, weight_decay: 0.1 }
    schedule: { name: warmup-stable-decay, warmup: 0.03, decay: 0.6 }
    batch_size: 256
    steps: 1900
    resources: { micro_batch: 256 }
  bert: # the default architecture, pairs and optimizer, in the same time
    <<: *encoder
    model: { architecture: bert, layers: 2, hidden: 256 }
    pair_objective: next-sentence
    optimizer: { name: lamb, lr: 0.01 }
    steps: 2100
  long:
    <<: *encoder
    model: { architecture: modernbert, layers: 4, hidden: 256 }
    masking: { rate: 0.3 }
    emoji_share: 0.3
    optimizer: { name: muon, lr: 0.003, weight_decay: 0.1 }
    schedule: { name: warmup-stable-decay, warmup: 150, decay: 0.6 }
    batch_size: 384
    steps: 3600
    resources: { micro_batch: 192, compile: true, checkpoint_every: 500 }
  skip-gram: { <<: *encoder, steps: 0 } # the two controls
  untrained: { <<: *encoder, steps: 0, embeddings: random }

  tass-network: &tuning
    kind: classify
    data: tass-data
    encoder: encoder
    frozen_layers: 0 # the table is most of the weights, and updating it would take a third of the time
    epochs: 2
    dropout: 0
    seeds: 3
  irosva-network: { <<: *tuning, data: irosva-data, lr: 0.0006 }
  entities-network: { kind: classify, data: entities-data, encoder: encoder, frozen_layers: 0, seeds: 3 }
