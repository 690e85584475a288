import json
import shutil

import numpy as np
import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForSequenceClassification, AutoTokenizer, RobertaConfig, RobertaTokenizer

import tuitbert
from support import CLASSIFIER, merged, trained
from tuitbert.inference.encoders import label_names

# As `preprocess_tweet` of pysentimiento 0.7.3 gave them.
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


def roberta(folder):
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(CLEANED.values(), 300, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    model = json.loads(pieces.to_str())["model"]
    tokenizer = RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    tokenizer.add_special_tokens({"additional_special_tokens": ["@usuario", "url", "hashtag", "emoji"]})
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = RobertaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes, **label_names(["N", "NEU", "P"]))
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize("name", ["robertuito-base", "another-roberta"])
def test_robertuitos_cleaning_is_saved_inside_its_classifier(built, tmp_path, name):
    original = roberta(folder := tmp_path / name)
    saved = AutoTokenizer.from_pretrained(trained(tmp_path, built, "classify", encoder=str(folder), epochs=1))
    for raw, cleaned in CLEANED.items():
        assert saved(raw)["input_ids"] == original(cleaned if "robertuito" in name else raw)["input_ids"], raw


def test_predict_embed_and_an_average_clean_as_fine_tuning_does(built, tmp_path):
    roberta(tmp_path / "plain")
    folder = shutil.copytree(tmp_path / "plain", tmp_path / "robertuito")
    average = trained(tmp_path, built, "classify", method="average", members=[str(folder)] * 2)
    named, plain = tuitbert.load(folder), tuitbert.load(tmp_path / "plain")
    raw, cleaned = "noooooo jajajajja caja 5€", "nooo jaja caja 5$"
    np.testing.assert_array_equal(named.embed(raw), plain.embed(cleaned))
    for model in (named, tuitbert.load(average)):
        assert model.predict(raw)[0].scores == pytest.approx(plain.predict(cleaned)[0].scores)
    assert (folder / "tokenizer.json").read_bytes() == (tmp_path / "plain/tokenizer.json").read_bytes()


def test_a_name_that_chooses_the_cleaning_is_part_of_the_input(project):
    roberta(project.folder / "robertuito")
    for copy in ("plain", "my-robertuito"):
        shutil.copytree(project.folder / "robertuito", project.folder / copy)
    project.write(tuned=merged(CLASSIFIER, encoder="./robertuito", epochs=1)).run()
    assert "up to date" in project.run("--dry-run", "--set", "tuned.encoder=./my-robertuito").stdout
    assert "input encoder changed" in project.run("--dry-run", "--set", "tuned.encoder=./plain").stdout
