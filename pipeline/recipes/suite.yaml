# Compares encoders on sentiment, irony, humour, entities and parts of speech, training only what the store lacks:
#
#   tuitbert compare --suite suite --data FOLDER ENCODER...
#
# FOLDER is laid out as benchmarks/README.md says. On a cluster, set TUITBERT_DATA to it and first queue the runs:
#
#   tuitbert submit suite --site site.yaml --set "encoders=[ENCODER, ...]"
#
# The samples keep it within minutes on a CPU. For a paper, remove max_rows, and add a search of lr and some seeds.
encoders: [hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2]

stages:
  sentiment-sample:
    kind: dataset
    train: $TUITBERT_DATA/tass2019/*/*_train.xml
    test: $TUITBERT_DATA/tass2019/*/*_dev.xml
    max_rows: &sample { train: 1000, dev: 100, test: 750 }
  irony-sample:
    kind: dataset
    train: [$TUITBERT_DATA/irosva2019/*.es.training.csv, $TUITBERT_DATA/irosva2019/*.cu.training.csv]
    test: [$TUITBERT_DATA/irosva2019/*.es.test.csv, $TUITBERT_DATA/irosva2019/*.cu.test.csv]
    gold: $TUITBERT_DATA/irosva2019/*.truth.csv
    max_rows: *sample
  humour-sample:
    kind: dataset
    train: $TUITBERT_DATA/haha2021/haha_2021_train.csv.gz
    test: $TUITBERT_DATA/haha2021/haha_2021_dev_gold.csv
    columns: { label: is_humor }
    max_rows: *sample
  entities-whole: # entities are sparse: from a thousand tweets, an encoder may learn only that most words are none
    kind: dataset
    task: tagging
    train: $TUITBERT_DATA/xlime/ner_train.txt
    test: $TUITBERT_DATA/xlime/ner_dev.txt
    dev_share: 0.05
  pos-sample:
    kind: dataset
    task: tagging
    train: $TUITBERT_DATA/xlime/pos_train.txt
    test: $TUITBERT_DATA/xlime/pos_dev.txt
    max_rows: *sample

  # A stage with $ENCODER is repeated for each of the encoders, under a name such as TASS-encoder.
  TASS: &tuning
    kind: classify
    data: sentiment-sample
    encoder: $ENCODER
    epochs: 2
    batch_size: 16
    max_length: 48
    frozen_layers: 0 # few rows of the embeddings occur in a thousand texts
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "01:00:00" } # for `submit`; `compare` uses what the machine has
  IroSvA: { <<: *tuning, data: irony-sample }
  HAHA: { <<: *tuning, data: humour-sample }
  xLiMe-NER: { <<: *tuning, data: entities-whole, batch_size: 8, epochs: 1 }
  xLiMe-POS: { <<: *tuning, data: pos-sample, batch_size: 8 }
