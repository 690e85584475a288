# Pretrains a ModernBERT with Muon on your own tweets, and fine-tunes a classifier from it. Point the
# paths at your files (they are relative to this one), fit the resources to your cluster, and submit:
#
#   tuitbert submit modern-base.yaml --site site.yaml
#
# It has not been run at this size, so it sweeps the learning rate and probes the task during training.
stages:
  task-data:
    kind: dataset
    train: [data/train.tsv] # a part of it is held out as the dev split
    test: [data/test.tsv]
    resources: { cpus: 1, memory: 8G, time: "00:30:00" }

  tweets:
    kind: corpus
    files: [data/tweets/*.jsonl.gz, data/train.tsv] # tweets like the task's are worth more than others
    exclude: [task-data] # its dev and test tweets stay out of pretraining
    resources: &large { cpus: 16, memory: 64G, time: "12:00:00" }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 30000, resources: *large }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab, resources: *large }

  encoder:
    kind: pretrain
    data: tokens
    model: { preset: modern-base }
    embeddings: skip-gram # the table starts from word vectors trained on a sample of the tweets
    emoji_weight: 1 # also predict each tweet's hidden emoji and emoticons
    masking: { strategy: span, rate: 0.4 }
    pair_objective: none
    optimizer: { name: muon }
    sweep: { lr: [0.0005, 0.001, 0.003], steps: 500 }
    schedule: { name: warmup-stable-decay, warmup: 0.04, decay: 0.4 }
    epochs: 3
    probes: [task-data]
    resources: { gpus: 4, cpus: 8, memory: 200G, time: "24:00:00" } # it requeues itself when the time runs out

  classifier:
    kind: classify
    data: task-data
    encoder: encoder
    search: { lr: [0.00003, 0.0001, 0.0003] }
    seeds: 3
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "02:00:00" }
