# An entry for TASS 2019, task 1: the polarity of tweets from five countries, in the monolingual and the cross-lingual
# track. Set TUITBERT_DATA to the folder that holds tass2019, or write your own paths. Then:
#
#   tuitbert run tass.yaml mono-tfidf cross-tfidf    # a first entry, in a few minutes on a CPU
#   tuitbert run tass.yaml                           # the whole entry, which wants a GPU; or `submit`
#   tuitbert compare mono cross mono-encoder cross-encoder --format latex --errors errors.xlsx
#   tuitbert path mono                               # submission.zip in that folder is the file to send
stages:
  tass:
    kind: dataset
    train:
      cr: $TUITBERT_DATA/tass2019/cr/*train.xml
      es: $TUITBERT_DATA/tass2019/es/*train.xml
      mx: $TUITBERT_DATA/tass2019/mx/*train.xml
      pe: $TUITBERT_DATA/tass2019/pe/*train.xml
      uy: $TUITBERT_DATA/tass2019/uy/*train.xml
    dev:
      cr: $TUITBERT_DATA/tass2019/cr/*dev.xml
      es: $TUITBERT_DATA/tass2019/es/*dev.xml
      mx: $TUITBERT_DATA/tass2019/mx/*dev.xml
      pe: $TUITBERT_DATA/tass2019/pe/*dev.xml
      uy: $TUITBERT_DATA/tass2019/uy/*dev.xml
    test:
      cr: $TUITBERT_DATA/tass2019/cr/*test.*
      es: $TUITBERT_DATA/tass2019/es/*test.*
      # mx: $TUITBERT_DATA/tass2019/mx/*test.*    # the public copies lack this file
      pe: $TUITBERT_DATA/tass2019/pe/*test.*
      uy: $TUITBERT_DATA/tass2019/uy/*test.*
    submission: { name: "{variant}.tsv", header: [] } # an id, a tab and a label

  mono-tfidf: &tfidf
    <<: &track
      kind: classify
      data: tass
      per_variant: own # each country's model learns only that country's tweets
      select_by: harmonic_f1 # the organisers' metric
      refit: true # dev chooses the model, which then learns dev too
    method: tfidf
    search: { cost: [0.03, 0.1, 0.3] }
  mono-encoder: &encoder
    <<: *track
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 # or your own: a REF or a folder
    pooling: mean
    frozen_layers: 0 # few rows of a multilingual table of embeddings ever occur
    epochs: 3
    lr: 0.00006
    seeds: 3
    average_seeds: true
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "02:00:00" }
  mono: &ensemble
    <<: *track
    method: average
    members: [mono-encoder, mono-tfidf]
    search: { member_weights: [[1, 1], [2, 1], [1, 2]] }

  # Each country's model learns, and is chosen on, the tweets of the other four.
  cross-tfidf: { <<: *tfidf, per_variant: others }
  cross-encoder: { <<: *encoder, per_variant: others }
  cross: { <<: *ensemble, per_variant: others, members: [cross-encoder, cross-tfidf] }
