# An entry for IroSvA 2019: irony in tweets from Spain and Mexico and in comments from Cuba, each beside its topic.
# Set TUITBERT_DATA to the folder that holds irosva2019, or write your own paths. Then:
#
#   tuitbert run irosva.yaml irony-tfidf    # a first entry, in a few minutes on a CPU
#   tuitbert run irosva.yaml                # the whole entry, which wants a GPU; or `submit`
#   tuitbert compare irony irony-encoder irony-tfidf --format latex --errors errors.xlsx
#   tuitbert path irony                     # submission.zip in that folder is the file to send
stages:
  irosva:
    kind: dataset
    train: # a part of it is held out as the dev split
      cu: $TUITBERT_DATA/irosva2019/*cu.training.csv
      es: $TUITBERT_DATA/irosva2019/*es.training.csv
      mx: $TUITBERT_DATA/irosva2019/*mx.training.csv
    test:
      cu: $TUITBERT_DATA/irosva2019/*cu.test.csv
      es: $TUITBERT_DATA/irosva2019/*es.test.csv
      mx: $TUITBERT_DATA/irosva2019/*mx.test.csv
    gold: $TUITBERT_DATA/irosva2019/*.truth.csv # only scored; remove this line if you have no test labels
    context: true # the topic
    label_names: { 0: non-ironic, 1: ironic } # the submission has the numbers
    submission: { name: "irosva.{variant}.csv", header: [ID, TOPIC, IS_IRONIC] } # as the truth files are laid out

  irony-tfidf:
    <<: &track
      kind: classify
      data: irosva
      per_variant: own # each variant is a subtask; with `others`, its model learns only the other two
      refit: true # dev chooses the model by macro-F1, the organisers' metric, and the model then learns dev too
    method: tfidf
    search: { cost: [0.03, 0.1, 0.3] }
  irony-encoder:
    <<: *track
    encoder: hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 # or your own: a REF or a folder
    pooling: mean
    frozen_layers: 0 # few rows of a multilingual table of embeddings ever occur
    max_length: 96
    epochs: 3
    lr: 0.0001
    seeds: 3
    average_seeds: true
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "02:00:00" }
  irony:
    <<: *track
    method: average
    members: [irony-encoder, irony-tfidf]
    search: { member_weights: [[1, 1], [2, 1], [1, 2]] }
