# Compares your encoder with BETO, RoBERTuito and multilingual BERT, using the same search and seeds. Set the paths
# (they are relative to this file) and your encoder's REF, then:
#
#   tuitbert submit compare-encoders.yaml --site site.yaml    # each search is a job array
#   tuitbert compare own beto robertuito mbert
stages:
  task-data:
    kind: dataset
    train: [data/train.tsv] # a part of it is held out as the dev split
    test: [data/test.tsv]

  own: &tuning
    kind: classify
    data: task-data
    encoder: encoder # a REF in the store, a folder or hub:org/name
    epochs: 5
    search:
      lr: [0.00002, 0.00005, 0.0001]
    seeds: 3
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "02:00:00" }

  beto: { <<: *tuning, encoder: "hub:dccuchile/bert-base-spanish-wwm-cased" }
  robertuito: { <<: *tuning, encoder: "hub:pysentimiento/robertuito-base-uncased", conventions: robertuito }
  mbert: { <<: *tuning, encoder: "hub:google-bert/bert-base-multilingual-cased" }
