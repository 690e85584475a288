# Humour, its rating and its targets (HAHA 2021), and entities (xLiMe).
# The dev files are scored as test, and a part held out of train chooses the model.
stages:
  humour-data: &haha
    kind: dataset
    train: $TUITBERT_DATA/haha2021/haha_2021_train.csv.gz
    test: $TUITBERT_DATA/haha2021/haha_2021_dev_gold.csv
    columns: { label: is_humor }
    dev_share: 0.05
  funniness-data:
    <<: *haha
    task: regression
    columns: { label: humor_rating }
    unlabelled: skip # only humour is rated
    dev_share: 0.1
  targets-data:
    <<: *haha
    task: multi-label
    columns: { label: humor_target, annotated: humor_mechanism } # elsewhere an empty cell does not mean no target
    unlabelled: skip
    dev_share: 0.2 # the thresholds need examples of rare labels
  entities-data:
    kind: dataset
    task: tagging
    train: $TUITBERT_DATA/xlime/ner_train.txt
    test: $TUITBERT_DATA/xlime/ner_dev.txt
    dev_share: 0.05

  humour:
    kind: classify
    data: humour-data
    encoder: &encoder hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    pooling: mean
    frozen_layers: 0 # the embeddings are four fifths of the weights, and few of their rows ever occur
    max_length: 64
    lr: 0.0001
    epochs: 2
    weight_averaging: 0.99
    class_weights: false
    select_by: f1:1
    tune_bias: true

  funniness-frozen: &frozen
    kind: classify
    data: funniness-data
    method: frozen
    encoder: *encoder
    max_length: 64
    search: { penalty: [1, 3, 10, 30] }
  funniness-tfidf: { kind: classify, data: funniness-data, method: tfidf, search: { cost: [0.02, 0.05, 0.1] } }
  funniness: { kind: classify, data: funniness-data, method: average, members: [funniness-frozen, funniness-tfidf] }

  targets-frozen: { <<: *frozen, data: targets-data, search: { penalty: [1, 10] } }
  targets-tfidf: { kind: classify, data: targets-data, method: tfidf }
  targets: { kind: classify, data: targets-data, method: average, members: [targets-frozen, targets-tfidf] }

  entities:
    kind: classify
    data: entities-data
    encoder: *encoder
    frozen_layers: 0
    max_length: 64
    lr: 0.00012
    epochs: 1
    batch_size: 8
