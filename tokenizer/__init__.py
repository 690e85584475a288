"""Tweet normalisation, sentence splitting and WordPiece."""
