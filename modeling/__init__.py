"""The torch modules. Flat, and importing only siblings and libraries, so they can travel with a model."""
