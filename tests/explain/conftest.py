import pytest
import torch
from transformers import AlbertConfig, AutoModelForSequenceClassification, BertConfig, RobertaConfig

from tuitbert.inference.folders import save_tokenizer
from tuitbert.inference.networks import label_maps
from tuitbert.tokenizer.serialization import load_tokenizer


@pytest.fixture(scope="session")
def stock_folders(built, tmp_path_factory):
    """Classifiers as the hub holds them, with twelve heads and weights large enough for each to matter."""
    tokenizer, folders = load_tokenizer(built.path("vocab")), {}
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 48}
    for config in (BertConfig(**sizes), AlbertConfig(embedding_size=16, **sizes), RobertaConfig(**sizes)):
        config.update({"vocab_size": len(tokenizer), "initializer_range": 0.2, **label_maps(["N", "NEU", "P"])})
        folder = folders[config.model_type] = tmp_path_factory.mktemp(config.model_type)
        torch.manual_seed(0)
        AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
        save_tokenizer(tokenizer, 48, folder)
    return folders
