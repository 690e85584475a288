import json
import random
import shutil
from dataclasses import asdict
from statistics import fmean

import numpy as np
import pytest
import torch
from transformers import AutoModel

import tuitbert
from foreign import foreign_model
from support import DEMO, Project, context_in, json_lines, largest_difference, merged, run_recipe, run_stage
from tuitbert.core import migrations
from tuitbert.corpus.readers import read_records
from tuitbert.finetune.summarize import stage
from tuitbert.finetune.summarize.coverage import CoverageMethod
from tuitbert.finetune.summarize.data import Reference, SummaryDataset
from tuitbert.finetune.summarize.method import ExtractiveMethod
from tuitbert.finetune.summarize.settings import SummarizeSettings
from tuitbert.inference.summarizers.base import Lead, SummaryOptions
from tuitbert.inference.summarizers.clauses import compressions
from tuitbert.inference.summarizers.compressive import CompressedRanking
from tuitbert.inference.summarizers.coverage import CoverageSummarizer, SetRanking, WordScorer
from tuitbert.inference.summarizers.hierarchical import HierarchicalSummarizer, encode_sentences
from tuitbert.inference.summarizers.lexrank import LexRank
from tuitbert.inference.summarizers.loading import load_summarizer
from tuitbert.inference.summarizers.networks import HierarchicalConfig, SupervisedModel
from tuitbert.modeling.config import EncoderConfig
from tuitbert.scoring.overlap import words_of
from tuitbert.tokenizer.documents import split_sentences
from tuitbert.tokenizer.serialization import load_tokenizer

NEWS = list(read_records(DEMO / "news.jsonl"))
SENTENCES = [sentence for record in NEWS for sentence in split_sentences(record.text, "es")]
SUMMARIZER = {"kind": "summarize", "data": "planted", "method": "supervised", "encoder": "encoder", "window": 8}
SUMMARIZER |= {"batch_size": 8, "epochs": 4, "lr": 0.003}


@pytest.fixture(scope="module")
def trained(built, tmp_path_factory):
    """A project with summarizers of documents whose summary is the sentence with a year, never the first."""
    project = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("summarize") / "project"))
    chance, plain = (
        random.Random(0),
        [each for each in SENTENCES if not any(map(str.isdigit, each)) and each[0].isalpha()],
    )
    for split, count in (("train", 80), ("dev", 20)):
        with (project.folder / f"{split}.jsonl").open("w") as file:
            for _ in range(count):
                sentences, key = chance.sample(plain, 5), chance.randrange(1, 5)
                sentences[key] = f"En {chance.randrange(1900, 2000)} {sentences[key].lower()}"
                print(json.dumps({"text": "\n".join(sentences), "summary": sentences[key]}), file=file)
    data = {"kind": "dataset", "train": "train.jsonl", "dev": "dev.jsonl"}
    project.write(
        planted=data, one=SUMMARIZER, two=merged(SUMMARIZER, resources={"processes": 2, "micro_batch": 3})
    ).run()
    return project


def test_it_learns_what_lead_cannot_and_reports_both(trained):
    metrics = trained.metrics("one")
    dev = metrics["dev"]["all"]
    assert metrics["k"] == 1
    assert dev["lead"]["rouge2"] < 50 < 85 < dev["rouge2"] <= dev["oracle"]["rouge2"] == 100
    scored = json.loads(trained("score", "one", "dev.jsonl", "--json").stdout)
    assert scored | {"lead": dev["lead"], "oracle": dev["oracle"]} == dev
    assert metrics["lead_max_words"] == 0  # so that the command can repeat it
    assert json.loads(trained("score", "lead", "dev.jsonl", "-k", metrics["lead_k"], "--json").stdout) == dev["lead"]


def test_lead_may_choose_a_word_limit_as_the_models_do():
    short, long = "Hoy llueve mucho. Mañana saldrá el sol.", "El río crece y corta el puente viejo."
    split = {"text": [f"{short} Fin.", f"{long} {'Y más ' * 30}."], "summary": [short, long]}
    lead = CoverageMethod(
        SummarizeSettings(data="d", method="coverage"), {"train": split, "dev": split}, "cpu"
    ).best_lead()
    assert [" ".join(each) for each in lead.summarize(split["text"])] == split["summary"]


def test_no_sentence_is_chosen_twice():
    document = "Reabre el puente viejo\nReabre el puente viejo. Vuelve el bus. Vuelve el bus. Hay fiesta. Fin."
    assert Lead("es").summarize([document]) == [["Reabre el puente viejo", "Vuelve el bus.", "Hay fiesta."]]


@pytest.mark.parametrize("method", ["coverage", "compressive"])
def test_word_scorers_learn_without_an_encoder(trained, tmp_path, method):
    context = context_in(tmp_path)
    settings = SummarizeSettings(data=str(trained.path("planted")), method=method, batch_size=8, epochs=6)
    dev = stage.run(settings, context)["dev"]["all"]
    assert dev["lead"]["rouge2"] < 50 < 85 < dev["rouge2"]

    summarizer, long = load_summarizer(context.output, "cpu"), " ".join(SENTENCES[:60])
    assert summarizer.summarize(["", "😂", "Solo una.", "Sí. Sí. 😂"], 2) == [[], ["😂"], ["Solo una."], ["Sí.", "😂"]]
    assert [len(summarizer.summarize([long], k)[0]) for k in (1, 3, 12)] == [1, 3, 12]


def test_a_set_of_sentences_is_scored_by_its_expected_rouge():
    sentences, reference = (
        ["Sube el pan hoy.", "Sube el pan ya.", "Baja la luz.", "Nada más."],
        Reference("sube el pan baja la luz"),
    )
    summarizer = CoverageSummarizer(WordScorer(), SummaryOptions("es"))
    text = summarizer.features(sentences)
    certain = np.array(
        [[reference.unigrams[word] > times for times in range(4)] for word in text.distinct_words], float
    )
    no_pairs = np.zeros(len(text.distinct_bigrams))
    ranking = SetRanking(sentences, summarizer.options, summarizer.inputs(sentences, text), certain, no_pairs, 12)
    assert (ranking.select(3), ranking.select(3, max_words=5), ranking.select(3, exactly=True)) == (
        [0, 2],
        [2],
        [0, 2, 3],
    )
    ranking = SetRanking(sentences, summarizer.options, summarizer.inputs(sentences, text), certain, no_pairs, 6)
    for chosen in [(0, 1), (1, 2), (0, 1, 3)]:
        assert ranking.expected_rouge(chosen) == pytest.approx(reference.rouge(ranking.words[at] for at in chosen)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "coverage", "encoder": "e"}, "coverage takes no encoder"),
        ({"method": "compressive", "window": 8}, "window does not apply"),
        ({"method": "coverage", "cut_clauses": False}, "cut_clauses does not apply"),
        ({"method": "shte"}, "shte needs an encoder"),
        ({"method": "sha-nn", "encoder": "e", "head": 0}, "head does not apply"),
        ({"method": "abstractive", "encoder": "e", "k": 2}, "k does not apply"),
        ({"encoder": "e", "beams": 2}, "beams does not apply"),
    ],
)
def test_a_method_refuses_the_keys_of_another(settings, message):
    with pytest.raises(ValueError, match=message):
        SummarizeSettings(data="d", **settings)


def test_the_default_method_is_compressive_unless_a_key_needs_a_network():
    assert SummarizeSettings(data="d").method == SummarizeSettings(data="d", encoder="e").method == "compressive"
    assert SummarizeSettings(data="d", encoder="e", freeze_encoder=False).method == "supervised"


@pytest.mark.parametrize(
    ("language", "sentence", "shortest"),
    [
        (
            "es",
            "Además, la alcaldesa (PX), Ana Gil, ha abierto el puente viejo tras dos años de obras, según la radio.",
            "La alcaldesa ha abierto el puente viejo.",
        ),
        ("es", "El club ha ganado la copa del barrio y, tras la cena, volvió a casa.", None),
        ("es", "El museo ha reunido cuadros, mapas, monedas y libros de toda la región.", None),
        ("es", "El puente viejo se abrirá el lunes por la tarde, si deja de llover.", None),
        ("es", "El alcalde ha dicho «el puente es seguro, según todos los informes».", None),
        ("es", "Un puente muy viejo sobre el río grande, cerca del mercado.", None),
        (
            "en",
            "On Monday, the old bridge, built in 1900, was opened to buses after two years of repairs.",
            "The old bridge was opened to buses.",
        ),
    ],
)
def test_a_cut_keeps_the_main_clause_and_whatever_it_depends_on(language, sentence, shortest):
    forms, words = compressions(sentence, language), words_of(sentence)
    assert min((form.text for form in forms), key=len, default=None) == shortest
    assert all(words_of(form.text) == [words[at] for at in form.words] for form in forms)


@pytest.mark.parametrize("cut_clauses", [True, False])
def test_the_search_finds_the_clauses_that_the_reference_has(cut_clauses):
    kept = ["El pan de centeno ha subido mucho este año", "La luz baja."]
    sentences = ["Nada más.", f"{kept[0]}, según dicen varios vecinos del barrio alto.", kept[1]]
    summarizer = CoverageSummarizer(WordScorer(), SummaryOptions("es", cut_clauses=cut_clauses))
    reference, text = Reference(" ".join(kept)), summarizer.features(sentences)
    words = np.array([[reference.unigrams[word] > times for times in range(4)] for word in text.distinct_words], float)
    bigrams = np.array([each in reference.bigrams for each in text.distinct_bigrams], float)
    ranking = CompressedRanking(sentences, summarizer.options, summarizer.inputs(sentences, text), words, bigrams, 12)
    assert ranking.summary(3) == [f"{kept[0]}." if cut_clauses else sentences[1], kept[1]]
    assert (ranking.select(3), ranking.select(3, exactly=True)) == ([1, 2], [0, 1, 2])
    assert ranking.summary(3, max_words=4) == [kept[1]]


def test_lexrank_takes_the_sentence_that_the_others_repeat():
    central = "El puente del río cierra por obras."
    document = f"Buenos días. Cierra el puente. {central} Hay obras junto al río. Del puente caen piedras."
    assert LexRank("es", k=1).summarize([document, "", "😂"]) == [[central], [], ["😂"]]


@pytest.mark.parametrize("dateline", ["MADRIDActualizado:06/07/2016 11:23h", "MADRID.- "])
def test_a_dateline_under_a_headline_is_dropped(dateline):
    assert split_sentences(f"Sube el pan\n\n{dateline}Hoy cuesta más.", "es") == ["Sube el pan", "Hoy cuesta más."]


@pytest.mark.parametrize("is_stored_by_a_release", [False, True])
def test_over_a_two_way_encoder_a_sentence_attends_to_those_on_both_sides(built, is_stored_by_a_release):
    tokenizer = load_tokenizer(built.path("encoder"))
    encoder = EncoderConfig("bert", len(tokenizer), 64, 1, 16, 2, 16, 16, reading="two-way")
    shape = asdict(HierarchicalConfig("supervised", encoder))
    if is_stored_by_a_release:
        del shape["inherits_mask"]
    shape = migrations.model_config({"model_type": "tuitbert-summarizer", "shape": shape})["shape"]
    model = SupervisedModel(HierarchicalConfig.from_dict(shape))
    summarizer = HierarchicalSummarizer(model, tokenizer, SummaryOptions("es", window=8, max_length=32))
    [window] = summarizer.windows(SENTENCES[:3])
    [[_, before, _]] = summarizer.scores([[window]])
    changed = []
    for row in (0, 2):
        window.surface[row] += 1
        [[_, after, _]] = summarizer.scores([[window]])
        changed.append(abs(after - before) > 1e-6)
        before = after
    assert sum(changed) == (1 if is_stored_by_a_release else 2)


def test_two_processes_give_the_result_of_one(trained):
    assert largest_difference(trained.weights("two"), trained.weights("one")) < 1e-4


def test_empty_short_and_long_documents(trained):
    key = "En 1984 abrió el mercado del barrio."
    long = " ".join(["El día empezó con calma en la ciudad."] * 50 + [key, "Muy " + "largo " * 200 + "fue."])
    result = trained("summarize", "one", "-k", 1, stdin=f"\nSolo una frase.\n{long}\n")
    assert [line["sentences"] for line in json_lines(result.stdout)] == [[], ["Solo una frase."], [key]]
    assert "judged by their start: 1" in result.stderr


def test_lead_needs_no_model(tmp_path):
    [line] = json_lines(Project(tmp_path)("summarize", "lead", "-k", 2, stdin="Uno va. Dos van. Tres van.").stdout)
    assert line == {"id": "1", "summary": "Uno va. Dos van.", "sentences": ["Uno va.", "Dos van."]}


@pytest.fixture(scope="module")
def topics(built, tmp_path_factory):
    """Documents on six topics, each with three words of its own that its summaries use too."""
    folder, chance = tmp_path_factory.mktemp("topics"), random.Random(0)
    words = sorted(word for word in load_tokenizer(built.path("vocab")).get_vocab() if word.isalpha() and word[3:])

    def sentence(topic):
        return " ".join(chance.choices(words[3 * topic : 3 * topic + 3], k=5)).capitalize() + "."

    for name, count in (("train", 18), ("dev", 12)):
        pairs = (
            {"text": f"{sentence(row % 6)} {sentence(row % 6)} {name}{row}", "summary": sentence(row % 6)}
            for row in range(count)
        )
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    files = {name: str(folder / f"{name}.jsonl") for name in ("train", "dev")}
    run_stage(folder, built, "dataset", **files, test=[])
    return str(folder / "output")


@pytest.mark.parametrize(
    "options",
    [
        {"method": "siamese", "freeze_encoder": False, "epochs": 8},
        {"method": "shte", "positions": "both", "head": 1, "epochs": 8},
        {"method": "sha-nn", "epochs": 10},
    ],
    ids=lambda options: options["method"],
)
def test_pair_methods_learn_and_never_attend_to_padding(built, topics, tmp_path, options, monkeypatch):
    # No sentence of a document is better than another, so dev cannot choose an epoch.
    monkeypatch.setattr(ExtractiveMethod, "dev_score", lambda *_: None)
    context, paths = context_in(tmp_path), {"data": topics, "encoder": str(built.path("encoder"))}
    metrics = stage.run(SummarizeSettings(**paths, batch_size=6, lr=0.002, max_length=16, **options), context)
    assert metrics["best_epoch"] == options["epochs"]
    first, *_, last = json_lines((context.output / "log.jsonl").read_text())
    assert last["loss"] < 0.8 * first["loss"]
    assert metrics["pair_accuracy"] > 80

    summarizer = load_summarizer(context.output, "cpu")
    short, long = summarizer.windows(SENTENCES[:3]), summarizer.windows(SENTENCES[3:20])
    [alone], (_, beside) = summarizer.scores([short]), summarizer.scores([long, short])
    assert beside == pytest.approx(alone, abs=1e-4)
    assert sum(alone) == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("method", ["compressive", "siamese"])
def test_an_encoder_of_another_family_serves_and_is_saved_whole(topics, tmp_path, method):
    theirs, tokenizer = foreign_model(tmp_path / "theirs", "xlm-roberta", AutoModel)
    context = context_in(tmp_path)
    stage.run(SummarizeSettings(data=topics, method=method, encoder=str(tmp_path / "theirs"), epochs=1), context)
    model = load_summarizer(context.output, "cpu").model
    ids = [tokenizer(each).input_ids[:40] for each in SENTENCES[:2]]
    with torch.no_grad():
        ours = encode_sentences(model.encoder if method == "compressive" else model.words, ids, np.zeros(2, np.int64))
        expected = [theirs(torch.tensor([each])).last_hidden_state[0].mean(dim=0) for each in ids]
    assert torch.allclose(ours, torch.stack(expected), atol=1e-4)
    assert method != "compressive" or model.adapter.weight.any()


def test_negatives_come_from_similar_documents_with_another_summary():
    texts = [f"Habla de {topic} el número {number}." for topic in ("lluvia", "fútbol") for number in range(12)]
    summaries = ["repetido", "repetido", *texts[2:]]
    wrong = SummaryDataset({"text": texts, "summary": summaries}, Lead("es")).hard_negatives()
    assert (wrong // 12 == np.arange(24)[:, None] // 12).mean() > 0.85
    assert not {0, 1} & set(wrong[0])
    assert not (wrong == np.arange(24)[:, None]).any()


def test_seeds_the_closing_line_and_the_papers_table(trained, tmp_path):
    train, test = trained.folder / "train.jsonl", trained.folder / "dev.jsonl"
    news = {"kind": "summarize", "data": "data", "epochs": 1, "batch_size": 16, "seeds": 2, "stem": True}
    project = Project(tmp_path).write(data={"kind": "dataset", "train": str(train), "test": str(test)}, news=news)
    run_recipe(project)
    store, metrics = project.store.root, project.metrics("news")
    line = tuitbert.run(tmp_path / "recipe.yaml", store=store)["news"].headline
    assert line.index("test ROUGE-1/2") < line.index("dev ROUGE-1/2") < line.index("optimistic")
    assert tuitbert.score("news", train, store=store)["rows"] == 8
    scores, by_seed = metrics["test"]["all"], metrics["seeds"]["test"]["all"]["rouge2"]
    assert by_seed[0] != by_seed[1] and scores["rouge2"] == by_seed[metrics["seeds"]["chosen"]]

    tuitbert.summarize("lead-2", test, output=(file := tmp_path / "theirs.jsonl"))
    table = tuitbert.compare("news", "lead-2", file, "lexrank", metric="rouge2", store=store)
    model, lead, theirs, _, best_lead, *_, oracle = table.rows
    assert (model.seeds, model.mean) == (pytest.approx(by_seed, abs=1e-3), pytest.approx(fmean(by_seed), abs=1e-3))
    assert theirs.variants == lead.variants
    assert lead.mean == pytest.approx(tuitbert.score("lead", test, k=2, stem=True)["rouge2"], abs=1e-3)
    assert best_lead.mean == pytest.approx(scores["lead"]["rouge2"], abs=1e-3)
    assert oracle.mean == tuitbert.score("oracle", test)["rouge2"] == 100 and oracle.p_value < 0.05
    assert "p (ROUGE-2)" in table.to_latex() and "Mean" not in table.to_latex()
    assert tuitbert.compare(file, "lead-2", data=test, store=store).rows[1].p_value == 1
    with pytest.raises(tuitbert.UserError, match="is not a summarizer"):
        tuitbert.compare("news", trained.path("encoder"), store=store)
