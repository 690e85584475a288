# The default pipeline on real data, sized for two CPU cores: a BERT with next-sentence pairs under ZeRO with LAMB.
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

  news-data:
    kind: dataset
    train: $TUITBERT_DATA/summarization/es_news_train.tar.gz
    dev: $TUITBERT_DATA/summarization/es_news_dev.tar.gz

  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets/*.jsonl.gz, exclude: [tass-data, irosva-data] }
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
