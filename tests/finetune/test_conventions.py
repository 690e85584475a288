"""A hub encoder's own text cleaning is applied in fine-tuning, and saved with the classifier."""

import json
import shutil

import numpy as np
import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForSequenceClassification, AutoTokenizer, RobertaConfig, RobertaTokenizer

import tuitbert
from support import trained
from tuitbert.core.files import read_json, write_json
from tuitbert.inference.networks import label_maps
from tuitbert.tokenizer.conventions import load_with_conventions

# The outputs are those of `preprocess_tweet` in pysentimiento 0.7.3.
CLEANED = {
    "@Ana_B mira https://t.co/x1 @luis": "@usuario mira url @usuario",
    "#FelizLunesATodos y McDonald #viernes #ÁnimoYA #2020": "hashtag feliz lunes atodos y McDonald hashtag viernes "
    "hashtag ánimo ya #2020",
    "noooooo JAJAJAJJA jajajajja caja 5€": "nooo JAJAJAJJA jaja caja 5$",
    "bien😂👍🏽 ❤️ya": "bien emoji cara llorando de risa emoji  emoji pulgar hacia arriba tono de piel medio emoji  ya",
    "«sí» “no”… ‼ ♥ 👩🏾‍💻": '"sí" "no" !  emoji corazón rojo emoji   emoji profesional de la tecnología mujer tono de '
    "piel oscuro medio emoji",
    "🇺🇦🇺🇸": "emoji bandera ucrania emoji  emoji bandera estados unidos emoji",
}


def roberta(folder, placeholders=("@usuario", "url", "hashtag", "emoji")):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(CLEANED.values(), 300, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    model = json.loads(pieces.to_str())["model"]
    tokenizer = RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    tokenizer.add_special_tokens({"additional_special_tokens": list(placeholders)})
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = RobertaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes, **label_maps(["N", "NEU", "P"]))
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize("name", ["renamed", "robertuito-in-name-only"])
def test_robertuitos_cleaning_is_saved_inside_its_classifier(built, tmp_path, name):
    original = roberta(tmp_path / name) if name == "renamed" else roberta(tmp_path / name, ["url"])
    options = {"encoder": str(tmp_path / name), "epochs": 1, "batch_size": 300, "max_length": 16}
    saved = AutoTokenizer.from_pretrained(trained(tmp_path, built, "classify", **options))
    for raw, cleaned in CLEANED.items():
        assert saved(raw)["input_ids"] == original(cleaned if name == "renamed" else raw)["input_ids"], raw


def test_predict_embed_and_an_average_clean_as_fine_tuning_does(built, tmp_path):
    roberta(folder := tmp_path / "renamed")
    before = (folder / "tokenizer.json").read_bytes()
    # A stored classifier that was trained without the cleaning must go on without it.
    stored = shutil.copytree(folder, tmp_path / "stored")
    shutil.copy(built.path("classifier") / "manifest.json", stored)
    model, plain = tuitbert.load(folder), tuitbert.load(stored)
    raw, cleaned = "noooooo jajajajja caja 5€", "nooo jaja caja 5$"
    np.testing.assert_array_equal(model.embed(raw), plain.embed(cleaned))
    assert not np.array_equal(plain.embed(raw), plain.embed(cleaned))
    assert model.predict(raw)[0].scores == pytest.approx(plain.predict(cleaned)[0].scores)
    for member, read in ((folder, cleaned), (stored, raw)):
        average = trained(
            tmp_path / f"of-{member.name}", built, "classify", method="average", members=[str(member)] * 2
        )
        assert tuitbert.load(average).predict(raw)[0].scores == pytest.approx(plain.predict(read)[0].scores)
    assert (folder / "tokenizer.json").read_bytes() == before


@pytest.mark.parametrize("origin", ["cardiffnlp/twitter-xlm-roberta-base", "FacebookAI/xlm-roberta-base"])
def test_a_model_without_placeholders_is_known_by_the_origin_that_it_records(tmp_path, origin):
    roberta(folder := tmp_path / "cardiffnlp--twitter", [])
    write_json(folder / "config.json", read_json(folder / "config.json") | {"_name_or_path": origin})
    tokenizer = load_with_conventions(folder)
    assert (tokenizer("@ana").input_ids == tokenizer("@eva").input_ids) == ("twitter" in origin)
