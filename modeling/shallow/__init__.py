"""Small networks on word vectors, and attention pooling."""
