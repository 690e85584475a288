# Finds out what to train with the GPU hours that you have. Point the paths at your files, and queue the pilots as a job
# array, with one GPU each. Then fit a scaling law to them:
#
#   tuitbert submit ladder.yaml --site site.yaml
#   tuitbert compare pilots --budget 2000
#
# The data stages are those of modern-base.yaml, which therefore reuses them. This has not been run at this size.
stages:
  task-data:
    kind: dataset
    train: [data/train.tsv]
    test: [data/test.tsv]
    resources: { cpus: 1, memory: 8G, time: "00:30:00" }

  tweets:
    kind: corpus
    files: [data/tweets/*.jsonl.gz, data/train.tsv]
    exclude: [task-data]
    resources: &large { cpus: 16, memory: 64G, time: "12:00:00" }
  vocab: { kind: tokenizer, corpus: tweets, vocab_size: 30000, resources: *large }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab, resources: *large }

  pilots:
    kind: ladder
    data: tokens
    model: { architecture: modernbert }
    sizes:
      - { layers: 2, hidden: 128 }
      - { layers: 4, hidden: 256 }
      - { layers: 6, hidden: 384 }
      - { layers: 8, hidden: 512 }
    lengths: [0.125, 0.25, 0.5, 1] # shares of the steps
    steps: 16000
    batch_size: 1024
    # Train the pilots as you will train the real run.
    masking: { strategy: span, rate: 0.4 }
    pair_objective: none
    optimizer: { name: muon } # its rate is that of the widest pilot, and narrower ones take higher rates
    schedule: { name: warmup-stable-decay, warmup: 0.04, decay: 0.4 }
    probes: [task-data]
    resources: { gpus: 1, cpus: 8, memory: 32G, time: "04:00:00" }
