# The run behind docs/results.md, sized for two CPU cores.
stages:
  tass-data:
    kind: dataset
    train: &tass-train
      es: ../../shared/data/tass2019/es/*_train.xml
      cr: ../../shared/data/tass2019/cr/*_train.xml
      pe: ../../shared/data/tass2019/pe/*_train.xml
      uy: ../../shared/data/tass2019/uy/*_train.xml
      mx: ../../shared/data/tass2019/mx/*_train.xml
    dev: &tass-dev
      es: ../../shared/data/tass2019/es/*_dev.xml
      cr: ../../shared/data/tass2019/cr/*_dev.xml
      pe: ../../shared/data/tass2019/pe/*_dev.xml
      uy: ../../shared/data/tass2019/uy/*_dev.xml
      mx: ../../shared/data/tass2019/mx/*_dev.xml
    test:
      es: ../../shared/data/tass2019/es/test.csv
      cr: ../../shared/data/tass2019/cr/*_test.xml

  # To report the official dev split, a part held out of train must do the choosing.
  tass-held-out: { kind: dataset, train: *tass-train, test: *tass-dev }

  irosva-data:
    kind: dataset
    train:
      es: ../../shared/data/irosva2019/*.es.training.csv
      mx: ../../shared/data/irosva2019/*.mx.training.csv
      cu: ../../shared/data/irosva2019/*.cu.training.csv
    test:
      es: ../../shared/data/irosva2019/*.es.test.csv
      mx: ../../shared/data/irosva2019/*.mx.test.csv
      cu: ../../shared/data/irosva2019/*.cu.test.csv
    gold: ../../shared/data/irosva2019/*.truth.csv

  news-data:
    kind: dataset
    train: ../../shared/data/summarization/es_news_train.tar.gz
    dev: ../../shared/data/summarization/es_news_dev.tar.gz

  tweets: { kind: corpus, files: ../../shared/data/tweets/*.jsonl.gz, exclude: [tass-data, irosva-data] }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 8192 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }

  encoder:
    kind: pretrain
    data: tokens
    model: { architecture: bert, layers: 4, hidden: 256, heads: 4 }
    masking: { rate: 0.25 }
    optimizer: { lr: 0.012 }
    batch_size: 128
    steps: 2000
    resources: { processes: 2, zero_stage: 2, checkpoint_every: 200, log_every: 20 }

  tass: { kind: classify, data: tass-data, encoder: encoder }
  irosva: { kind: classify, data: irosva-data, encoder: encoder }
  news: { kind: summarize, data: news-data, encoder: encoder }

  tass-first: &tuning { kind: classify, data: tass-held-out, encoder: encoder }
  tass-mean: { <<: *tuning, pooling: mean }
  tass-max: { <<: *tuning, pooling: max }
  tass-label: { <<: *tuning, pooling: label }
  tass-frozen: { <<: *tuning, frozen_layers: 2 }
  tass-mix: { <<: *tuning, layer_mix: true, pooling: mean }
  tass-decay: { <<: *tuning, layer_decay: 0.7 }
  tass-averaged: { <<: *tuning, weight_averaging: 0.98 }
  tass-bias: { <<: *tuning, tune_bias: true }

  tass-why: &why
    kind: explain
    classifier: tass
    data: tass-data
    lexicons:
      polarity: [../../shared/data/lexicons/*/*.lex, ../../shared/data/lexicons/*/*.xml]
      positive: ../../shared/data/lexicons/isol/positivas_mejorada.csv
      negative: ../../shared/data/lexicons/isol/negativas_mejorada.csv
      shifters: ../../shared/data/lexicons/shifters/negators_es.txt
      intensifiers: [../../shared/data/lexicons/shifters/booster_es.txt, ../../shared/data/lexicons/shifters/int_*]
    ablation_rows: 200
    head_sets: 64
  irosva-why: { <<: *why, classifier: irosva, data: irosva-data }
