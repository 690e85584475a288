import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors
from safetensors.numpy import load_file

from support import trained
from tuitbert.core.errors import UserError
from tuitbert.tokenizer.serialization import load_tokenizer

WORDS = ["Niño", "niño", "😂", "buenos_días", "año", "04149871234"]
TABLE = np.arange(18, dtype=np.float32).reshape(6, 3) / 8
LINES = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, TABLE, strict=True))


def lookup(folder, text):
    return load_file(folder / "vectors.safetensors")["vectors"][load_tokenizer(folder)(text)["input_ids"][1:]]


@pytest.mark.parametrize("method", ["skip-gram", "fasttext"])
def test_training_repeats_exactly_and_reads_raw_tweets(built, tmp_path, method):
    first, second = (
        trained(tmp_path / name, built, "vectors", method=method, epochs=2, vocab_size=500) for name in "ab"
    )
    assert (first / "vectors.safetensors").read_bytes() == (second / "vectors.safetensors").read_bytes()
    known, same, unknown = lookup(first, "@ana @Luis zzyzx")
    assert known.any() and np.array_equal(known, same) and not unknown.any()


@pytest.mark.parametrize("name", ["word2vec.txt", "glove.txt", "windows.txt", "glove.txt.gz", "word2vec.bin"])
def test_every_layout_of_file_gives_the_same_vectors(built, tmp_path, name):
    path, table = tmp_path / name, KeyedVectors(3)
    table.add_vectors(WORDS, TABLE)
    if name.startswith("word2vec"):
        table.save_word2vec_format(str(path), binary=name.endswith("bin"))
    else:
        content = LINES.replace("\n", "\r\n").encode("utf-8-sig") if "windows" in name else LINES.encode()
        path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    folder = trained(tmp_path, built, "vectors", corpus=None, file=str(path))
    np.testing.assert_array_equal(lookup(folder, "NIÑO😂 año"), TABLE[[0, 2, 4]])
    assert WORDS[-1] not in load_tokenizer(folder).get_vocab()


@pytest.mark.parametrize("content", ["", "hola mundo cruel\n", "5 3\nuno 1 2 3\n", "uno 1 2 3\ndos 1 2\n"])
def test_a_broken_file_is_named(built, tmp_path, content):
    (tmp_path / "broken.vec").write_text(content)
    with pytest.raises(UserError, match=r"broken\.vec"):
        trained(tmp_path, built, "vectors", corpus=None, file=str(tmp_path / "broken.vec"))
