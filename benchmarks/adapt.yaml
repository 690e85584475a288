# Multilingual MiniLM is adapted to tweets, and fine-tuned on four tasks before and after. Twins differ only in encoder.
stages:
  tass-data: # the official dev split is scored as test, and a part held out of train chooses the model
    kind: dataset
    train:
      es: $TUITBERT_DATA/tass2019/es/*_train.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_train.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_train.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_train.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_train.xml
    test:
      es: $TUITBERT_DATA/tass2019/es/*_dev.xml
      cr: $TUITBERT_DATA/tass2019/cr/*_dev.xml
      pe: $TUITBERT_DATA/tass2019/pe/*_dev.xml
      uy: $TUITBERT_DATA/tass2019/uy/*_dev.xml
      mx: $TUITBERT_DATA/tass2019/mx/*_dev.xml

  irosva-data:
    kind: dataset
    train:
      es: $TUITBERT_DATA/irosva2019/*.es.training.csv
      mx: $TUITBERT_DATA/irosva2019/*.mx.training.csv
      cu: $TUITBERT_DATA/irosva2019/*.cu.training.csv
    test:
      es: $TUITBERT_DATA/irosva2019/*.es.test.csv
      mx: $TUITBERT_DATA/irosva2019/*.mx.test.csv
      cu: $TUITBERT_DATA/irosva2019/*.cu.test.csv
    gold: $TUITBERT_DATA/irosva2019/*.truth.csv
    context: true # the topic
    max_rows: { train: 960, dev: 120, test: 1200 }

  entities-data:
    kind: dataset
    task: tagging
    train: $TUITBERT_DATA/xlime/ner_train.txt
    test: $TUITBERT_DATA/xlime/ner_dev.txt
    max_rows: { train: 2400, dev: 200 }

  humour-data:
    kind: dataset
    train: $TUITBERT_DATA/haha2021/haha_2021_train.csv.gz
    test: $TUITBERT_DATA/haha2021/haha_2021_dev_gold.csv
    columns: { label: is_humor }
    max_rows: { train: 960, dev: 120, test: 1500 }

  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets_more/*.jsonl.gz }
  tokens:
    kind: encode
    corpus: tweets
    tokenizer: &minilm hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    trim: true
    heldout: 512

  adapted:
    kind: pretrain
    data: tokens
    init: *minilm
    head_warmup: 50
    pair_objective: none
    masking: { rate: 0.08 } # MiniLM has no masked-word head, and a short run cannot teach it one
    emoji_share: 0.75
    emoji_weight: 10
    teacher: *minilm # on the other quarter of the tweets, against forgetting
    teacher_weight: 30
    optimizer: { name: adamw, lr: 0.0001 }
    max_length: 64
    batch_size: 64
    steps: 3200
    probes: [tass-data]
    resources: { compile: true, checkpoint_every: 400, milestone_every: 1600 }

  tass: &tass
    kind: classify
    data: tass-data
    encoder: adapted
    pooling: mean
    frozen_layers: 0 # few rows of the embeddings ever occur
    epochs: 2
    lr: 0.00006
    weight_averaging: 0.98
    seeds: 3
  # These three learn from samples and in the upper half of the layers, to save time.
  irosva: &irosva { <<: *tass, data: irosva-data, frozen_layers: 6, lr: 0.00015, weight_averaging: 0 }
  humour: &humour { <<: *irosva, data: humour-data }
  entities: &entities { <<: *irosva, data: entities-data, pooling: null, batch_size: 16, lr: 0.0003 }
  tass-frozen: &frozen { kind: classify, data: tass-data, encoder: adapted, method: frozen }

  tass-before: { <<: *tass, encoder: *minilm }
  irosva-before: { <<: *irosva, encoder: *minilm }
  humour-before: { <<: *humour, encoder: *minilm }
  entities-before: { <<: *entities, encoder: *minilm }
  tass-frozen-before: { <<: *frozen, encoder: *minilm }
