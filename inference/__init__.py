"""Loading a trained model, predicting with it and scoring it."""
