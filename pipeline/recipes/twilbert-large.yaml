# TWilBERT-large on four GPU nodes, then TASS, IroSvA and summarization. Point the paths at your files
# (they are relative to this one), fit the resources to your cluster, and submit:
#
#   tuitbert submit twilbert-large.yaml --site site.yaml
#
# The size, objectives, batch and steps are the published ones. The published run used Adam; this uses LAMB
# at the rate in its authors' code, and our skip-gram start and emoji loss. It has not been run at this size:
# try a pilot first.
seed: 0

stages:
  tass-data:
    kind: dataset
    train:
      es: data/tass2019/es/*_train.xml
      cr: data/tass2019/cr/*_train.xml
      pe: data/tass2019/pe/*_train.xml
      uy: data/tass2019/uy/*_train.xml
      mx: data/tass2019/mx/*_train.xml
    dev:
      es: data/tass2019/es/*_dev.xml
      cr: data/tass2019/cr/*_dev.xml
      pe: data/tass2019/pe/*_dev.xml
      uy: data/tass2019/uy/*_dev.xml
      mx: data/tass2019/mx/*_dev.xml
    resources: &small { cpus: 1, memory: 8G, time: "00:30:00" }

  irosva-data:
    kind: dataset
    train:
      es: data/irosva2019/irosva.es.training.csv
      mx: data/irosva2019/irosva.mx.training.csv
      cu: data/irosva2019/irosva.cu.training.csv
    test:
      es: data/irosva2019/irosva.es.test.csv
      mx: data/irosva2019/irosva.mx.test.csv
      cu: data/irosva2019/irosva.cu.test.csv
    gold: [data/irosva2019/*.truth.csv]
    resources: *small

  news-data:
    kind: dataset
    train: [data/summarization/es_news_train.tar.gz]
    dev: [data/summarization/es_news_dev.tar.gz]
    resources: *small

  tweets:
    kind: corpus
    files: [data/tweets/*.jsonl.gz]
    exclude: [tass-data, irosva-data] # their dev and test tweets stay out of pretraining
    resources: &large { cpus: 16, memory: 64G, time: "12:00:00" }

  vocab:
    kind: tokenizer
    corpus: tweets
    vocab_size: 30000
    resources: *large

  tokens:
    kind: encode
    corpus: tweets
    tokenizer: vocab
    resources: *large

  encoder:
    kind: pretrain
    data: tokens
    model: { preset: twilbert-large }
    max_length: 128
    masking: { strategy: span, rate: 0.15 }
    pair_objective: order # does the reply come second?
    embeddings: skip-gram # the published run: random
    emoji_weight: 1 # the published run: 0
    optimizer: { name: lamb, lr: 0.00176, betas: [0.9, 0.999] }
    schedule: { name: linear, warmup: 10000 }
    batch_size: 2048
    steps: 110000
    resources:
      nodes: 4
      gpus: 4 # on each node
      cpus: 8 # for each GPU
      memory: 200G
      time: "24:00:00" # it saves and requeues itself when this runs out
      zero_stage: 1
      checkpoint_every: 1000

  tass:
    kind: classify
    data: tass-data
    encoder: encoder
    resources: &one-gpu { gpus: 1, cpus: 4, memory: 32G, time: "02:00:00" }

  irosva:
    kind: classify
    data: irosva-data
    encoder: encoder
    resources: *one-gpu

  news:
    kind: summarize
    data: news-data
    encoder: encoder
    resources: *one-gpu
