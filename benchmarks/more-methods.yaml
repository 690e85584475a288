# The rows of docs/more-methods.md. `tweets`, `encoder` and `tass-data` are those of quick.yaml, so run that first.
stages:
  polarity-data: # TASS. The official dev split is scored as test; a part held out of train does the choosing
    kind: dataset
    train: &tass-train
      es: $TUITBERT_DATA/tass2019/es/*_train.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_train.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_train.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_train.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_train.xml
    test: &tass-dev
      es: $TUITBERT_DATA/tass2019/es/*_dev.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_dev.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_dev.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_dev.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_dev.xml
  words: { kind: vectors, corpus: tweets, width: 100, epochs: 6, min_count: 5 }

  by-encoder: &encoder { kind: classify, data: polarity-data, encoder: encoder }
  by-cnn: &words { kind: classify, data: polarity-data, vectors: words, method: cnn }
  by-lstm: { <<: *words, method: lstm }
  by-att-lstm: { <<: *words, method: att-lstm }

  by-dot: &attentive { <<: *words, method: att-lstm, epochs: 5, lr: 0.003 }
  by-scaled: { <<: *attentive, compatibility: scaled }
  by-cosine: { <<: *attentive, compatibility: cosine }
  by-bilinear: { <<: *attentive, compatibility: bilinear }
  by-additive: { <<: *attentive, compatibility: additive }
  by-deep: { <<: *attentive, compatibility: deep }
  by-location: { <<: *attentive, compatibility: location }
  by-sigmoid: { <<: *attentive, distribution: sigmoid }
  by-gaussian: { <<: *attentive, distribution: gaussian }
  by-lexicon: { <<: *attentive, lexicons: { polarity: $TUITBERT_DATA/lexicons/elhpolar/*.lex } }

  topics-data:
    kind: dataset
    context: true
    train: [$TUITBERT_DATA/irosva2019/*.es.training.csv, $TUITBERT_DATA/irosva2019/*.cu.training.csv]
    test: [$TUITBERT_DATA/irosva2019/*.es.test.csv, $TUITBERT_DATA/irosva2019/*.cu.test.csv]
    gold: $TUITBERT_DATA/irosva2019/*.truth.csv
    max_rows: { train: 2000 }
  topics-attention: &topics
    { kind: classify, data: topics-data, method: lstm, vectors: words, epochs: 3, lr: 0.003, pooling: attention }
  topics-co-attention: { <<: *topics, pooling: co-attention }

  spain: { kind: corpus, files: $TUITBERT_DATA/tweets/es_*.jsonl.gz, exclude: polarity-data }
  south: { kind: corpus, files: [$TUITBERT_DATA/tweets/ar_*.jsonl.gz, $TUITBERT_DATA/tweets/cl_*.jsonl.gz], exclude: polarity-data }
  spain-words: { kind: vectors, corpus: spain, width: 50 }
  south-aligned: { kind: vectors, corpus: south, width: 50, align_to: spain-words }
  swap-none: &from-spain { kind: classify, data: polarity-data, method: cnn, vectors: spain-words, train_on: es }
  swap-aligned: { <<: *from-spain, swap_vectors: south-aligned }

  sample-data: { kind: dataset, train: *tass-train, test: *tass-dev, max_rows: { dev: 20, test: 200 } }
  zero-ours: &zero
    kind: classify
    data: sample-data
    method: zero-shot
    encoder: encoder
    phrases: { N: Es horrible, NEU: Es normal, NONE: Es información, P: Es genial }
  zero-xlmr: { <<: *zero, encoder: hub:FacebookAI/xlm-roberta-base }
  zero-gpt2: { <<: *zero, encoder: hub:distilbert/distilgpt2 }

  news-data:
    kind: dataset
    train: $TUITBERT_DATA/summarization/es_news_train.tar.gz
    dev: $TUITBERT_DATA/summarization/es_news_dev.tar.gz
    max_rows: { dev: 100 }
  news-written:
    kind: summarize
    data: news-data
    method: abstractive
    encoder: encoder
    max_length: 96
    epochs: 3
    lr: 0.001
    resources: { precision: fp32 }
  stories-data: { kind: dataset, train: $TUITBERT_DATA/summarization/cnn_stories.tar.gz, max_rows: { train: 32, dev: 24 } }
  stories-written:
    kind: summarize
    data: stories-data
    method: abstractive
    encoder: hub:google-t5/t5-small
    language: en
    max_length: 256
    epochs: 1
    batch_size: 8
    resources: { micro_batch: 4, precision: fp32 }

  audited: { <<: *encoder, data: tass-data }
  audits: &audits
    kind: explain
    classifier: audited
    data: tass-data
    ablation_rows: 64
    head_sets: 0
    audits: [triggers, likeness, pruning]
    start: encoder
    compare_with: encoder
    variants: [es, mx]
  general-data: { kind: dataset, train: $TUITBERT_DATA/tass_general/*.xml, unlabelled: skip, max_rows: { train: 1000 } }
  general: { <<: *encoder, data: general-data }
  authors:
    { kind: explain, classifier: general, data: general-data, rows: 64, head_sets: 0, audits: authors, start: encoder }
