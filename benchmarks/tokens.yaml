# Tweets encoded with a vocabulary of the usual size, for running throughput.py on a larger model.
stages:
  tweets: { kind: corpus, files: $TUITBERT_DATA/tweets/*.jsonl.gz }
  vocab-30k: { kind: tokenizer, corpus: tweets, vocab_size: 30000 }
  tokens-30k: { kind: encode, corpus: tweets, tokenizer: vocab-30k }
