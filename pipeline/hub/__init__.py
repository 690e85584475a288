"""The Hugging Face Hub: downloading the models and data sets that are named `hub:…`, and publishing models."""
