# Adapts a public encoder to your tweets, and shows on your task whether that helped. Point the paths at your files
# (they are relative to this one), then:
#
#   tuitbert run adapt.yaml          # or: tuitbert submit adapt.yaml --site site.yaml
#   tuitbert compare before after    # the difference, with its interval and a paired test
#   tuitbert publish adapted my-lab/encoder
stages:
  task-data:
    kind: dataset
    train: [data/train.tsv] # a part of it is held out as the dev split
    test: [data/test.tsv]

  tweets: # the dev and test tweets of task-data are left out
    kind: corpus
    files: [data/tweets/*.jsonl.gz]

  tokens:
    kind: encode
    corpus: tweets
    # Any BERT, ALBERT, ModernBERT, RoBERTa or XLM-R will do, such as hub:FacebookAI/xlm-roberta-base.
    tokenizer: &start hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    trim: true # keep the pieces that your tweets use, and add their commonest emoji and words

  # It is scored before its first step, and fails if it ends clearly worse.
  adapted:
    kind: pretrain
    data: tokens
    init: *start
    pair_objective: none
    # MiniLM has no masked-word head, so hidden emoji teach it. For a model that has one, remove these five keys.
    emoji_share: 0.75
    emoji_weight: 10
    masking: { rate: 0.08 }
    teacher: *start # self-distillation on the other tweets guards against forgetting
    teacher_weight: 30
    optimizer: { name: adamw, lr: 0.0001 }
    max_length: 64
    batch_size: 64
    steps: 3200 # over an hour of one core; take fewer if under 20,000 of your tweets have emoji
    probes: [task-data] # add a dataset at any time: it is scored without training again
    resources: { gpus: 1, cpus: 4, memory: 32G, time: "04:00:00" }

  after: &tuning
    kind: classify
    data: task-data
    encoder: adapted
    pooling: mean
    frozen_layers: 0 # few rows of the embeddings occur in a task's texts
    seeds: 3
    resources: { gpus: 1, cpus: 4, memory: 16G, time: "01:00:00" }
  before: { <<: *tuning, encoder: *start }
