import json

import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModel, AutoTokenizer, RobertaConfig, RobertaTokenizer

from support import trained

CLEANED = {
    "@Ana_B mira https://t.co/x1 @luis": "@usuario mira url @usuario",
    "#FelizLunesATodos y McDonald #viernes": "hashtag Feliz Lunes ATodos y McDonald hashtag viernes",
    "noooooo JAJAJAJJA caja 5€": "nooo jaja caja 5$",
    "bien😂👍🏽 ❤️ya": "bien emoji cara llorando de risa emoji emoji pulgar hacia arriba emoji ya",
}


@pytest.mark.parametrize("name", ["robertuito-base", "another-roberta"])
def test_robertuitos_cleaning_is_saved_inside_its_classifier(built, tmp_path, name):
    pieces, folder = ByteLevelBPETokenizer(), tmp_path / name
    pieces.train_from_iterator(CLEANED.values(), 300, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    model = json.loads(pieces.to_str())["model"]
    original = RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    original.add_special_tokens({"additional_special_tokens": ["@usuario", "url", "hashtag", "emoji"]})
    original.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    AutoModel.from_config(RobertaConfig(vocab_size=len(original), **sizes)).save_pretrained(folder)

    saved = AutoTokenizer.from_pretrained(trained(tmp_path, built, "classify", encoder=str(folder), epochs=1))
    for raw, cleaned in CLEANED.items():
        assert saved(raw)["input_ids"] == original(cleaned if "robertuito" in name else raw)["input_ids"], raw
