import json
import random
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoModelForSeq2SeqLM, ModernBertConfig, T5Config

import tuitbert
from support import context_in, run_recipe, trained
from tuitbert.finetune.summarize import abstractive, stage
from tuitbert.finetune.summarize.settings import SummarizeSettings
from tuitbert.inference import networks
from tuitbert.inference.summarizers.seq2seq import Seq2SeqSummarizer
from tuitbert.publishing.card import Card
from tuitbert.publishing.files import prepare_upload
from tuitbert.publishing.usage import usage_of
from tuitbert.tokenizer.serialization import load_tokenizer

SUMMARIES = {"casa": "todo va bien", "agua": "no me gusta nada"}
FILLERS = ["de", "la", "que", "el", "en", "un", "por", "con"]
MARKS = {"vocab_size": 701, "pad_token_id": 0, "eos_token_id": 3, "bos_token_id": 2}


@pytest.fixture(scope="module")
def pairs(built, tmp_path_factory):
    """One word of a document decides its summary, which shares no word with it."""
    folder, chance = tmp_path_factory.mktemp("pairs"), random.Random(0)
    rows = (
        {"text": " ".join([cue, *chance.sample(FILLERS, 4)]), "summary": SUMMARIES[cue]} for cue in [*SUMMARIES] * 30
    )
    (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return str(trained(folder, built, "dataset", train=[str(folder / "pairs.jsonl")], dev=[]))


def start_of(kind, built, folder):
    if kind == "bert":
        return str(built.path("encoder"))
    torch.manual_seed(0)
    if kind == "t5":
        tasks = {"task_specific_params": {"summarization": {"prefix": "di: "}}, "decoder_start_token_id": 0}
        config = T5Config(**MARKS, **tasks, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    else:
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = ModernBertConfig(**MARKS, **sizes, cls_token_id=2, sep_token_id=3)
    (AutoModelForSeq2SeqLM if kind == "t5" else AutoModelForMaskedLM).from_config(config).save_pretrained(folder)
    load_tokenizer(built.path("vocab")).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("kind", ["bert", "modernbert", "t5"])
def test_it_writes_what_no_sentence_of_the_document_says(built, pairs, tmp_path, capsys, kind):
    options = {"method": "abstractive", "epochs": 8, "batch_size": 9, "lr": 0.01, "beams": 2}
    settings = SummarizeSettings(data=pairs, encoder=start_of(kind, built, tmp_path / "start"), **options)
    dev = stage.run(settings, context := context_in(tmp_path))["dev"]["all"]
    assert (dev["rouge2"], dev["oracle"]["rouge2"]) == (100, 0)
    written = tuitbert.load(context.output).summarize(["agua de un por la", " ", "casa en el con que"])
    assert [each.sentences for each in written] == [[SUMMARIES["agua"]], [], [SUMMARIES["casa"]]]
    (staged := tmp_path / "staged").mkdir()
    prepare_upload(context.output, staged)
    card = str(Card(staged, "summarizer", str(staged), [], "mit", ""))
    assert "An abstractive summarizer" in card and not any(staged.glob("*.py"))
    exec(str(usage_of(staged, "summarizer", str(staged))), {})
    assert capsys.readouterr().out.splitlines()[-1] in SUMMARIES.values()


def test_the_commands_show_one_that_a_recipe_trained(project, pairs):
    data = {"kind": "dataset", "train": str(Path(pairs).parent / "pairs.jsonl")}
    writer = {"kind": "summarize", "data": "pairs", "method": "abstractive", "encoder": "encoder", "epochs": 1}
    run_recipe(project.write(pairs=data, writer=writer))
    rouge = project.metrics("writer")["dev"]["all"]["rouge1"]
    assert f"dev ROUGE-1/2 {rouge:.1f}/" in project.run("writer").stdout
    assert "left out" not in project("report", "-o", "page.html").stderr
    assert "Written by the model" in (project.folder / "page.html").read_text()


def test_both_halves_start_from_the_encoder_and_padding_changes_no_loss(built):
    writer = abstractive.initial_summarizer(
        SummarizeSettings(data="", method="abstractive", encoder=str(built.path("encoder")))
    )
    halves, name = writer.model.state_dict(), "encoder.layer.1.output.dense.weight"
    for half in ("encoder", "decoder.bert"):
        assert halves[f"{half}.{name}"].equal(built.weights("encoder")[f"bert.{name}"])
    documents, summaries = writer.tokens(["hoy llueve", "un texto bastante más largo"]), [[9, 3], [7, 8, 9, 3]]
    beside, alone = writer.train()(documents, summaries)[0], writer(documents[:1], summaries[:1])[0]
    assert beside.tolist() == pytest.approx([*alone.tolist(), 0, 0], abs=1e-5)


def test_dev_is_scored_in_smaller_batches_if_it_does_not_fit(built, pairs, tmp_path, monkeypatch, capsys):
    real, sizes = Seq2SeqSummarizer.forward, {"cpu": 1536, "cuda": 512}

    def forward(self, documents, summaries):
        if not torch.is_grad_enabled() and sizes["cuda"] > 128:
            raise torch.OutOfMemoryError
        return real(self, documents, summaries)

    monkeypatch.setattr(Seq2SeqSummarizer, "forward", forward)
    monkeypatch.setattr(networks, "BATCH_TOKENS", sizes)
    settings = SummarizeSettings(data=str(pairs), encoder=str(built.path("encoder")), method="abstractive", epochs=1)
    stage.run(settings, context_in(tmp_path))
    assert sizes["cuda"] == 128 and capsys.readouterr().err.count("dev score") == 1
