# Classifiers from a public encoder, and the extractive summarizer.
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

  tass-minilm: &tass
    kind: classify
    data: tass-data
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    pooling: mean
    frozen_layers: 0 # the embeddings are four fifths of the weights, and few of their rows ever occur
    epochs: 2
    lr: 0.00006
    weight_averaging: 0.98
    seeds: 3
  irosva-minilm: { <<: *tass, data: irosva-data, epochs: 3, lr: 0.0001, weight_averaging: 0.99, max_length: 96, seeds: 1 }

  tass-tfidf: { kind: classify, data: tass-data, method: tfidf }
  tass-average: { kind: classify, data: tass-data, method: average, members: [tass-minilm, tass-tfidf], member_weights: [3, 2] }

  irosva-tfidf: { kind: classify, data: irosva-data, method: tfidf }
  irosva-average:
    kind: classify
    data: irosva-data
    method: average
    members: [irosva-minilm, irosva-tfidf]
    member_weights: [3, 2]

  tass-why: { kind: explain, classifier: tass-minilm, data: tass-data, rows: 120, ablation_rows: 16, head_sets: 16 }

  news-data: # the later articles are scored as test, and a part held out of train chooses the epoch and the length
    kind: dataset
    train: $TUITBERT_DATA/summarization/es_news_train.tar.gz
    test: $TUITBERT_DATA/summarization/es_news_dev.tar.gz
  news: { kind: summarize, data: news-data, batch_size: 16, epochs: 5 }
