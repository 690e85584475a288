# Humour, its rating and its targets (HAHA 2021), and entities (xLiMe). docs/tasks.md has the scores.
# The dev files are scored as test; a part held out of train does the choosing.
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

  humour-minilm: &minilm
    kind: classify
    data: humour-data
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    pooling: mean
    frozen_layers: 0
    max_length: 64
    lr: 0.0001
    epochs: 2
    class_weights: false
    select_by: f1:1
  humour-tfidf: { kind: classify, data: humour-data, method: tfidf, search: { cost: [0.1, 0.3] }, select_by: f1:1 }
