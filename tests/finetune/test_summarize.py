import json
import random
import shutil

import numpy as np
import pytest

from support import DEMO, Project, context_in, json_lines, largest_difference, merged, run_stage
from tuitbert.corpus.readers import read_records
from tuitbert.finetune.summarize import stage
from tuitbert.finetune.summarize.coverage import CoverageMethod
from tuitbert.finetune.summarize.data import Reference, SummaryDataset
from tuitbert.finetune.summarize.method import ExtractiveMethod
from tuitbert.finetune.summarize.settings import SummarizeSettings
from tuitbert.inference.summarizers.base import Lead, SummaryOptions
from tuitbert.inference.summarizers.coverage import CoverageSummarizer, SetRanking, WordScorer
from tuitbert.inference.summarizers.loading import load_summarizer
from tuitbert.tokenizer.documents import split_sentences
from tuitbert.tokenizer.serialization import load_tokenizer

NEWS = list(read_records(DEMO / "news.jsonl"))
SENTENCES = [sentence for record in NEWS for sentence in split_sentences(record.text, "es")]
SUMMARIZER = {"kind": "summarize", "data": "planted", "encoder": "encoder", "window": 8}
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


def test_coverage_learns_without_an_encoder(trained, tmp_path):
    context = context_in(tmp_path)
    settings = SummarizeSettings(data=str(trained.path("planted")), method="coverage", batch_size=8, epochs=8)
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
    ranking = SetRanking(sentences, summarizer.options, summarizer.inputs(sentences, text), certain, no_pairs)
    assert (ranking.select(3), ranking.select(3, max_words=5), ranking.select(3, exactly=True)) == (
        [0, 2],
        [2],
        [0, 2, 3],
    )
    ranking = SetRanking(sentences, summarizer.options, summarizer.inputs(sentences, text), certain, no_pairs)
    ranking.reference_length = 6
    for chosen in [(0, 1), (1, 2), (0, 1, 3)]:
        assert ranking.expected_rouge(chosen) == pytest.approx(reference.rouge(ranking.words[at] for at in chosen)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "coverage", "encoder": "e"}, "coverage takes no encoder"),
        ({"method": "shte"}, "shte needs an encoder"),
        ({"method": "sha-nn", "encoder": "e", "head": 0}, "head does not apply"),
        ({"method": "abstractive", "encoder": "e", "k": 2}, "k does not apply"),
        ({"encoder": "e", "beams": 2}, "beams does not apply"),
    ],
)
def test_a_method_refuses_the_keys_of_another(settings, message):
    with pytest.raises(ValueError, match=message):
        SummarizeSettings(data="d", **settings)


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


def test_negatives_come_from_similar_documents_with_another_summary():
    texts = [f"Habla de {topic} el número {number}." for topic in ("lluvia", "fútbol") for number in range(12)]
    summaries = ["repetido", "repetido", *texts[2:]]
    wrong = SummaryDataset({"text": texts, "summary": summaries}, Lead("es")).hard_negatives()
    assert (wrong // 12 == np.arange(24)[:, None] // 12).mean() > 0.85
    assert not {0, 1} & set(wrong[0])
    assert not (wrong == np.arange(24)[:, None]).any()


def test_the_closing_line_leads_with_test_and_learnt_documents_are_not_scored(trained, tmp_path):
    data = {"kind": "dataset", "train": str(trained.folder / "train.jsonl"), "test": str(trained.folder / "dev.jsonl")}
    project = Project(tmp_path).write(
        data=data, cov={"kind": "summarize", "data": "data", "method": "coverage", "epochs": 1}
    )
    line = project.run().stdout.splitlines()[-1]
    assert line.index("test ROUGE-1/2") < line.index("dev ROUGE-1/2") < line.index("optimistic")
    assert "72 of 80 texts are not scored" in project("score", "cov", trained.folder / "train.jsonl").stderr
    assert "is a summarizer" in project("compare", "cov", "cov", status=2).stderr
