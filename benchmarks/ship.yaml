# A small, fast TASS classifier: scratch.yaml's encoder learns from an average of MiniLM and its own classifier, and is
# exported in int8. The stages up to tass-network are those of scratch.yaml, so a store that has them reuses them.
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

  tass-network: &tuning
    kind: classify
    data: tass-data
    encoder: encoder
    frozen_layers: 0
    epochs: 2
    dropout: 0
    seeds: 3

  tass-minilm:
    kind: classify
    data: tass-data
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    pooling: mean
    frozen_layers: 0
    epochs: 2
    lr: 0.00006
    weight_averaging: 0.98
  minilm-int8: { kind: export, model: tass-minilm, precision: int8 } # in int8 it labels the corpus faster
  teacher: { kind: classify, data: tass-data, method: average, members: [minilm-int8, tass-network], member_weights: [2, 1] }

  student: &student
    <<: *tuning
    teacher: teacher
    corpus: tweets
    teacher_examples: 24576
    batch_size: 64
    lr: 0.0006
    seeds: 1
  tass-small: { kind: export, model: student, precision: int8 }

  tiny-encoder: { <<: *encoder, model: { architecture: modernbert, layers: 1, hidden: 64, heads: 2 }, steps: 0 }
  tiny-student: { <<: *student, encoder: tiny-encoder, frozen_layers: null, lr: 0.003, epochs: 3 }
  tass-tiny: { kind: export, model: tiny-student, precision: int8 }
