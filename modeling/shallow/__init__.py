"""Small networks on word vectors, and pooling by attention."""
