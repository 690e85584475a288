# A small, fast TASS classifier: scratch.yaml's encoder learns from an average of MiniLM and TF-IDF, and is exported in int8.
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

  tweets: # the more conversational half of the benchmarks' tweets, and the tasks' own training texts
    kind: corpus
    files:
      - $TUITBERT_DATA/tweets/emoji_masked.jsonl.gz
      - $TUITBERT_DATA/tweets/es_*.jsonl.gz
      - $TUITBERT_DATA/tweets/*_replies.jsonl.gz
      - $TUITBERT_DATA/tweets/ve_bank.jsonl.gz
      - $TUITBERT_DATA/tass2019/*/*_train.xml
      - $TUITBERT_DATA/irosva2019/*.training.csv
    exclude: [tass-data, irosva-data]
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 8192 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  encoder: &encoder
    kind: pretrain
    data: tokens
    model: { architecture: modernbert, layers: 3, hidden: 192, heads: 3 }
    masking: { strategy: span, rate: 0.4 }
    pair_objective: none
    optimizer: { name: muon, lr: 0.004 }
    schedule: { name: warmup-stable-decay, warmup: 50, decay: 0.4 }
    batch_size: 128
    steps: 1800
    probes: [tass-data, irosva-data]

  tass-minilm:
    kind: classify
    data: tass-data
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    pooling: mean
    frozen_layers: 0
    epochs: 2
    lr: 0.00006
    weight_averaging: 0.98
  tass-tfidf: { kind: classify, data: tass-data, method: tfidf }
  minilm-int8: { kind: export, model: tass-minilm, precision: int8, corpus: tweets } # in int8 it labels the corpus faster
  teacher: { kind: classify, data: tass-data, method: average, members: [minilm-int8, tass-tfidf], member_weights: [3, 2] }

  student: &student
    kind: classify
    data: tass-data
    encoder: encoder
    teacher: teacher
    corpus: tweets
    teacher_examples: 81920
    epochs: 2
    batch_size: 128
    lr: 0.001
  tass-small: { kind: export, model: student, precision: int8 }

  tiny-encoder:
    <<: *encoder
    model: { architecture: modernbert, layers: 1, hidden: 64, heads: 2 }
    steps: 0
    schedule: {}
    probes: []
  tiny-student: { <<: *student, encoder: tiny-encoder, lr: 0.003, epochs: 3 }
  tass-tiny: { kind: export, model: tiny-student, precision: int8 }
