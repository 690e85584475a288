"""Tweet normalisation, sentence splitting, and the training and use of WordPiece tokenizers."""
