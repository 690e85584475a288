"""Other people's folders are read rightly, or refused."""

import shutil

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from answers import TEXTS
from tuitbert.core.errors import UserError
from tuitbert.core.files import write_json
from tuitbert.inference.folders import load_config
from tuitbert.tokenizer.serialization import load_tokenizer


def test_a_sentencepiece_file_is_enough(tmp_path):
    prefix = tmp_path / "sentencepiece.bpe"
    SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_prefix=prefix, vocab_size=150, minloglevel=2)
    write_json(tmp_path / "config.json", {"model_type": "xlm-roberta"})
    text = "me gusta la película"
    assert load_tokenizer(tmp_path).tokenize(text) == SentencePieceProcessor(f"{prefix}.model").encode(
        text, out_type=str
    )


def test_positions_that_transformers_would_ignore_are_refused(tmp_path):
    write_json(tmp_path / "config.json", {"model_type": "bert", "position_embedding_type": "relative_key"})
    with pytest.raises(UserError, match="relative_key"):
        load_config(tmp_path)


def test_our_own_type_of_model_draws_no_warning(built, tmp_path, caplog):
    folder = shutil.copytree(built.path("vocab"), tmp_path / "model")
    write_json(folder / "config.json", {"model_type": "tuitbert"})
    with caplog.at_level("WARNING", "transformers"):
        assert load_tokenizer(folder)(TEXTS) == load_tokenizer(built.path("vocab"))(TEXTS)
    assert not caplog.records
