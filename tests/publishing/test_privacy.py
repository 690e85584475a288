"""Nothing that is made to be handed on names a person or a path."""

import csv
import html
import json
import re
import shutil

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from support import DEMO, ENCODER, Project, context_in, forget_process_groups, in_this_process, json_lines, run_recipe
from tuitbert.core.errors import UserError
from tuitbert.core.files import read_json, write_json
from tuitbert.corpus.readers import read_records
from tuitbert.pipeline.report.page import render
from tuitbert.pipeline.store.lineage import ancestors
from tuitbert.publishing.card import Card
from tuitbert.publishing.export import stage as export
from tuitbert.publishing.export.settings import ExportSettings
from tuitbert.publishing.files import prepare_upload, publishable_role
from tuitbert.publishing.privacy import copy_domain, require_no_personal_tokens
from tuitbert.scoring.domain import char_trigrams
from tuitbert.tokenizer import wordpiece
from tuitbert.tokenizer.encoding import TextEncoder
from tuitbert.tokenizer.trimming import tokens_to_keep

# Every planted name has "zqk", and every number "987", so that a fragment is found too.
IN_MANY = ["zqkana.zqkruiz@zqkmail.com", "gracias@zqkeva", "twitter.com/zqkluz", "@zqk.zqksol", "0412 987 65 43"]
IN_ONE = ["zqkpia@gmail.com", "@zqkrosa", "04149871234", "V-19.987.321", "t.me/zqkmar"]
ANNOTATORS = ["Zqkfulana", "Zqkmengano", "Zqkzutana"]
TWEETS = [record.text for record in read_records(DEMO / "tweets.jsonl")]


def planted(texts):
    texts = [f"{text} {IN_MANY[row % 5]}" for row, text in enumerate(texts)]
    return [f"{value} {text}" for value, text in zip(IN_ONE, texts, strict=False)] + texts[len(IN_ONE) :]


def write_lines(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


def labelled(split, folder):
    records = list(read_records(DEMO / f"sentiment-{split}.tsv"))[:75]
    rows = [[text, *[each.label] * 3] for text, each in zip(planted([r.text for r in records]), records, strict=True)]
    if split == "train":
        rows[9][0] += " Zqkinés"
    with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text", *ANNOTATORS], *rows])
    return str(folder / f"{split}.csv")


def built_in_this_process(project, **stages):
    forget_process_groups()
    run_recipe(project.write(**stages), in_this_process)
    return project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zqkhome")
    # A name cannot be masked, but only one tweet and its copies have this one.
    copies = [f"Zqkinés me debe el alquiler de tres meses #n{number}" for number in range(9)]
    news = json_lines((DEMO / "news.jsonl").read_text("utf-8"))[:12]
    values = ", ".join(IN_MANY)
    articles = [each | {key: f"Escriba a {values}. {each[key]}" for key in ("text", "summary")} for each in news]
    (folder / "news.jsonl").write_text("\n".join(map(json.dumps, articles)))
    classify = {"kind": "classify", "data": "data"}
    return built_in_this_process(
        Project(folder),
        data={"kind": "dataset", "annotators": ANNOTATORS} | {key: labelled(key, folder) for key in ("train", "dev")},
        tweets={
            "kind": "corpus",
            "files": write_lines(folder / "tweets.jsonl", [*planted(TWEETS), *copies]),
            "drop_near_duplicates": False,
        },
        vocab={"kind": "tokenizer", "corpus": "tweets"},
        words={"kind": "vectors", "corpus": "tweets", "width": 4, "epochs": 1, "min_count": 1},
        tokens={"kind": "encode", "corpus": "tweets", "tokenizer": "vocab"},
        encoder=ENCODER | {"steps": 1},
        tuned=classify | {"encoder": "encoder", "epochs": 1, "calibrate": True},
        linear=classify | {"method": "tfidf"},
        small={"kind": "export", "model": "tuned", "corpus": "tweets", "min_agreement": 0, "max_loss": 100},
        why={"kind": "explain", "classifier": "tuned", "data": "data", "rows": 30, "ablation_rows": 6},
        articles={"kind": "dataset", "train": str(folder / "news.jsonl"), "dev_share": 0.25},
        news={"kind": "summarize", "data": "articles", "method": "coverage", "epochs": 1},
    )


def card_of(project, name, folder):
    record = project.store.resolve(name).record
    lineage = [record, *(each.record for each in ancestors(project.store, record["inputs"]))]
    return Card(folder, publishable_role(project.path(name), name), "lab/model", lineage, "mit", "")


def test_planted_values_are_in_no_file_that_is_handed_on(project, tmp_path):
    for name in ("encoder", "tuned", "small", "news"):
        (staged := tmp_path / name).mkdir()
        prepare_upload(project.path(name), staged)
        (staged / "README.md").write_text(str(card_of(project, name, staged)), "utf-8")
    stored = [project.path(name) for name in ("vocab", "words", "encoder", "tuned", "linear", "small", "news")]
    files = [path for folder in [*stored, *tmp_path.iterdir()] for path in folder.glob("*.json")]
    files = [path for path in files if path.name != "manifest.json"] + [*tmp_path.glob("*/README.md")]
    assert {"tokenizer.json", "ngrams.json", "domain.json", "README.md"} <= {path.name for path in files}
    for path in files:
        text = path.read_text("utf-8")
        assert "zqk" not in text.lower(), path
        assert not re.search(r'"[\w #.-]{0,12}987[\w .-]*"', text), path
    assert b"zqkhome" not in (project.path("small") / "onnx/model.onnx").read_bytes()

    # A notice, too, must not give the path.
    damaged = Project(shutil.copytree(project.folder, tmp_path / "zqkcopy"))
    (damaged.path("linear") / "predictions/dev.all.tsv").unlink()
    page = html.unescape(render(damaged.store))
    assert "zqk" not in page.lower() and not re.search(r"0412\b|987 65|04149871234|19\.987", page)
    assert all(each in page for each in ("[address]", "[number]", "[link]", "train.csv", "left out", "epochs: 1"))


def test_a_card_lists_only_safe_settings_that_took_effect(project):
    card = card_of(project, "tuned", project.path("tuned"))
    card.lineage[0]["inputs"]["teacher"] = [{"folder": "zqkfolder"}]
    card.lineage[0]["settings"] |= {"group_by": "zqkcolumn", "of_a_later_release": "zqk"}
    settings = dict(card.settings())
    assert "method = encoder" in settings["tuned"] and "optimizer.lr = 0.01" in settings["encoder"]
    assert not re.search("zqk|teacher_weight|lexicon_weight|compatibility|trials", str(card))


@pytest.mark.parametrize(
    ("value", "refused"),
    [("04149871234", True), ("zqkpia@gmail.com", True), ("twitter.com/zqkmar", True), ("1000000 en 2019", False)],
)
def test_an_unscreened_vocabulary_leaves_only_if_it_names_nobody(tmp_path, monkeypatch, value, refused):
    monkeypatch.setattr(wordpiece, "strip_personal", "{} @ana".format)
    monkeypatch.setattr(wordpiece, "MIN_TWEETS_METRIC", "unscreened")
    tweets = {"kind": "corpus", "files": write_lines(tmp_path / "t.jsonl", [f"{each} {value}" for each in TWEETS[:9]])}
    old = built_in_this_process(Project(tmp_path), tweets=tweets, vocab={"kind": "tokenizer", "corpus": "tweets"})
    tokenizer = Tokenizer.from_file(str(old.path("vocab") / "tokenizer.json"))
    if not refused:
        assert {"1000000", "2019"} <= tokenizer.get_vocab().keys()
        return require_no_personal_tokens(tokenizer, old.path("vocab"))
    with pytest.raises(UserError, match="run RECIPE vocab --force"):
        require_no_personal_tokens(tokenizer, old.path("vocab"))


def test_publishing_and_exporting_refuse_our_vocabulary_with_a_phone_but_not_a_public_one(project, tmp_path):
    model = shutil.copytree(project.path("tuned"), tmp_path / "model", ignore=shutil.ignore_patterns("manifest.json"))
    description = read_json(model / "tokenizer.json")
    pieces = description["model"]["vocab"]
    pieces["04149871234"] = pieces.pop("jeje")
    write_json(model / "tokenizer.json", description)
    with pytest.raises(UserError, match="04149871234"):
        prepare_upload(model, tmp_path)
    with pytest.raises(UserError, match="--force"):
        export.run(ExportSettings(model=str(model), data=str(project.path("data"))), context_in(tmp_path))
    require_no_personal_tokens(Tokenizer.from_str(json.dumps(description | {"normalizer": None})), model)


def test_an_unscreened_domain_loses_what_spells_a_value_or_stays_behind(project, tmp_path):
    model = Project(shutil.copytree(project.folder, tmp_path / "copy")).path("tuned")
    domain = read_json(model / "domain.json")
    del domain["screened"]
    write_json(model / "domain.json", domain | {"triples": [*domain["triples"], *char_trigrams("zqkpia")[2:4]]})
    copy_domain(shutil.copytree(model, tmp_path / "away/from/store"), tmp_path)
    assert not (tmp_path / "domain.json").exists()
    copy_domain(model, tmp_path)
    assert read_json(tmp_path / "domain.json") == domain


def test_trimming_keeps_no_name_that_only_an_address_used():
    pieces = ["[UNK]", "escribe", "fulana", "@", "correo", ".", "es", *"fulan", *(f"##{each}" for each in "ulan")]
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    kept = {pieces[at] for at in tokens_to_keep(TextEncoder(tokenizer), [["escribe fulana@correo.es"]], [0])}
    assert set(pieces) - kept == {"fulana", "correo"}
