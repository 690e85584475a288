import time

import pytest

from tuitbert.core.privacy import common_terms, mask_personal, without_paths


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a ana.ruiz+x@correo.uni.es, sí", "a [address], sí"),
        ("ana @ gmail.com y ana (at) uni.es", "[address] y [address]"),
        ("ana arroba hotmail punto com ya", "[address] ya"),
        ("gracias@ana_b y x＠ana", "[address] y [address]"),
        ("\u2066@ana.ruiz\u2069 .@eva: @luz@masto.social.", "\u2066@usuario .@usuario: @usuario."),
        ("twitter.com/ana t.me/ana ana.bsky.social verhttps://t.co/x", "[link] [link] [link] ver[link]"),
        ("+34 612 34 56 78, 0412-555.12.34 o tel6123456", "+[number], [number] o [number]"),
        ("V-12.345.678, X1234567L, GOMC800101HDFRRL09", "V-[number], [number], [number]"),
    ],
)
def test_personal_values_are_masked(text, shown):
    assert mask_personal(text) == shown


@pytest.mark.parametrize(
    "text", ["tod@s y amig@s", "1000000 o 2.500.000", "el 14/03/2020, en 2019-2020", "a las 10.30 y/o 11", "EE.UU. 3,5"]
)
def test_what_names_nobody_stays(text):
    assert mask_personal(text) == text


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1", "a1", "a\u200b", "a\u0301"])
def test_masking_takes_linear_time(unit):
    start = time.process_time()
    mask_personal(unit * 20_000)
    assert time.process_time() - start < 3


def test_copies_and_near_copies_are_one_text():
    text = "Zutana nos debe tres meses de alquiler"
    copies = [text, f"RT @ana: {text}", f"{text} #a #b #c", text.replace("tres", "dos"), f"{text} y {text[::-1]} o más"]
    assert not common_terms(copies, str.split)
    assert common_terms([*copies, "Ayer cené con Zutana", "Zutana canta muy bien"], str.split) == {"Zutana"}


def test_settings_lose_their_paths_and_keep_their_labels():
    kept = {"id2label": {"0": "/r/chile/"}, "label2id": {"token": 0}, "eos_token": "</s>"}
    settings = kept | {"output_dir": "/home/ana/run", "encoder": {"_name_or_path": "ana/run", "layers": 2}}
    assert without_paths(settings) == kept | {"encoder": {"layers": 2}}
