"""A card's code gives our answers, and the check notices code that does not."""

import shutil
from dataclasses import asdict, replace

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import tuitbert
from answers import TEXTS
from support import trained
from tuitbert.core.files import read_json, write_json
from tuitbert.publishing.check import TAGGER_TEXTS, TOLERANCE, usage_test_for
from tuitbert.publishing.files import prepare_upload
from tuitbert.publishing.run_snippets import run_snippet
from tuitbert.publishing.usage import usage_of
from tuitbert.tokenizer.serialization import load_tokenizer

TAGS = {
    "entities": ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"],
    "iobes": ["O", "B-PER", "E-PER", "S-PER", "I-PER", "LOC"],
    "parts of speech": ["NOUN", "VERB", "PUNCT"],
}
PARTS = [
    "Marta",
    "Zugarramurdi",
    "que",
    " ",
    " ",
    "\n",
    ",",
    "(",
    "!",
    "😂",
    "👩‍👩‍👧",
    "@Ana_B",
    "https://t.co/x1",
    "e\u0301",
]
PARTS += ["holaaaaaa", "jajajaja", "&amp;", "\u200b", "…", "[SEP]", "</s>", "EE.UU.", "_", "12"]


def sentencepiece():
    """Return a tokenizer that, like MiniLM's and XLM-R's, splits words only at spaces."""
    roles = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    backend = Tokenizer(models.Unigram())
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    options = {"vocab_size": 300, "unk_token": "<unk>", "special_tokens": [*roles.values()], "show_progress": False}
    backend.train_from_iterator(TEXTS, trainers.UnigramTrainer(**options))
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


@pytest.fixture(
    scope="module",
    params=[
        ("WordPiece", "entities"),
        ("SentencePiece", "entities"),
        ("WordPiece", "parts of speech"),
        ("SentencePiece", "iobes"),
    ],
    ids=" ".join,
)
def tagger(request, built, tmp_path_factory):
    """A tagger as it is stored and as it is published. Its weights are random, so a word's tokens disagree."""
    (kind, tags), source, staged = request.param, tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("staged")
    tokenizer = sentencepiece() if kind == "SentencePiece" else load_tokenizer(built.path("encoder"))
    tokenizer.model_max_length = 16
    tokenizer.save_pretrained(source)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), id2label=dict(enumerate(TAGS[tags])), initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    transformers.BertForTokenClassification(config).save_pretrained(source)
    prepare_upload(source, staged)
    return source, staged


def largest_gap(source, staged, role="classifier", **changes):
    """Run the check in this process, on the card's snippet with some changes."""
    usage, test = replace(usage_of(staged, role, str(staged)), **changes), usage_test_for(source, role)
    repetitions = list(map(usage.applied_to, test.inputs))
    request = {"folder": staged, "without": [], "code": str(usage), "repetitions": repetitions, "detail": test.detail}
    return max(test.differences(run_snippet(request)))


def test_a_tagger_s_card_gives_our_spans_for_any_text(tagger):
    source, staged = tagger
    exec(str(usage_of(staged, "classifier", str(staged))), card := {})
    model = tuitbert.load(source, device="cpu")

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join))
    def agree(text):
        assert card["spans_in"](text) == [asdict(span) for span in model.predict(text)[0].spans]

    agree()
    assert largest_gap(source, staged) < TOLERANCE


@pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")
@pytest.mark.parametrize("strategy", ["simple", "first"])
def test_the_check_refuses_the_stock_pipeline_s_spans(tagger, strategy):
    source, staged = tagger
    stock = transformers.pipeline("token-classification", str(staged), aggregation_strategy=strategy)
    spans = {
        text: [
            {
                "start": each["start"],
                "end": each["end"],
                "text": text[each["start"] : each["end"]],
                "label": each["entity_group"],
            }
            for each in (stock(text) if text else [])
        ]
        for text in TAGGER_TEXTS
    }
    assert largest_gap(source, staged, use=f"print({spans}[text])") == 1


def test_a_classifier_with_a_context_is_checked_with_one(built, tmp_path):
    source = shutil.copytree(built.path("classifier"), tmp_path / "source")
    write_json(source / "config.json", read_json(source / "config.json") | {"reads_context": True})
    assert largest_gap(source, source) < TOLERANCE
    assert largest_gap(source, source, use="print(model(text['text'], truncation=True))") > TOLERANCE
    assert all(each["text_pair"] for each in usage_test_for(source, "classifier").inputs)


def test_the_check_judges_what_an_export_s_code_prints(built, tmp_path):
    export = trained(tmp_path, built, "export", model=str(built.path("classifier")), data=str(built.path("labelled")))
    write_json(export / "config.json", read_json(export / "config.json") | {"reads_context": True})
    assert largest_gap(export, export) < TOLERANCE
    use = usage_of(export, "classifier", "").use
    assert largest_gap(export, export, use=use.replace("argmax", "argmin")) == 1
