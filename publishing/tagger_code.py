"""A tagger's code for its card: `tasks/words.py` and the decoding of `tasks/tagging.py`, for one text.

No `aggregation_strategy` of the stock pipeline gives our spans. "simple" cuts inside words, "first" takes punctuation
into them unless the tokenizer is WordPiece, and both stop at the model's length and cover part of a mention.
"""

from ..tasks.words import OVERLAP, UNIT

# Each of the two gives the rest a `tokenizer`, the `labels` and `logits_of`.
WITH_TRANSFORMERS = """import re
from itertools import pairwise

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

model = AutoModelForTokenClassification.from_pretrained({source})
tokenizer = AutoTokenizer.from_pretrained({source}).backend_tokenizer
labels = model.config.id2label


@torch.no_grad()
def logits_of(ids):
    return model(torch.tensor([ids])).logits[0].numpy()
"""
WITH_ONNX = """import json
import re
from itertools import pairwise

from onnxruntime import InferenceSession
from tokenizers import Tokenizer

model, tokenizer = InferenceSession({source}), Tokenizer.from_file("tokenizer.json")
with open("config.json", encoding="utf-8") as file:
    labels = {{int(at): label for at, label in json.load(file)["id2label"].items()}}


def logits_of(ids):
    return model.run(["logits"], {{"input_ids": [ids], "attention_mask": [[1] * len(ids)]}})[0][0]
"""
_TOKENS_AND_WORDS = r'''

def tokens_in(text, max_length={max_length}):
    """Each token's place and logits. A long text is read in overlapping windows."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # a "[SEP]" that someone typed is only text
    encoding = tokenizer.encode(text)
    if not (count := encoding.sequence_ids.count(0)):
        return []
    ids, first = encoding.ids, encoding.sequence_ids.index(0)
    room = min(count, max_length - len(ids) + count)
    starts = [*range(0, count - room, room - room // {overlap}), count - room]
    cuts = [0, *((before + room + after) // 2 for before, after in pairwise(starts)), count]
    logits = []
    for at, (low, high) in zip(starts, pairwise(cuts)):
        window = ids[:first] + ids[first + at : first + at + room] + ids[first + count :]
        logits.extend(logits_of(window)[first + low - at : first + high - at])
    return zip(encoding.offsets[first:], logits)


def words_in(text):
    """Each word's start, end and first token's logits."""
    pattern = r"{unit}"
    units, words = [match.span() for match in re.finditer(pattern, text)], []
    for (start, end), logits in tokens_in(text):
        if later := [unit for unit in units if unit[1] > start]:
            start, end = later[0][0], max([later[0], *(unit for unit in later if unit[0] < end)])[1]
            if words and start < words[-1][1]:
                words[-1][1] = max(words[-1][1], end)
            else:
                words.append([start, end, logits])
    # What no token points at, such as the start of a mention, joins the word that it touches.
    for before, word in pairwise([[0, 0], *words]):
        word[0] -= len(re.search(r"\S*\Z", text[before[1] : word[0]])[0])
    for word, after in pairwise([*words, [len(text)]]):
        word[1] += len(re.match(r"\S*", text[word[1] : after[0]])[0])
    return words
'''
_ENTITIES = """

def spans_in(text):
    spans, unfinished = [], None
    for start, end, logits in words_in(text):
        tag = labels[logits.argmax()]
        prefix, label = re.fullmatch(r"(?:([BIESLU])-)?(.+)", tag).groups("I")
        if tag != "O":
            if label == unfinished and prefix in "IEL":
                start = spans.pop()["start"]
            spans.append({"start": start, "end": end, "text": text[start:end], "label": label})
        unfinished = label if tag != "O" and prefix in "BI" else None
    return spans

"""
_SINGLE_WORDS = """

def spans_in(text):
    spans = []
    for start, end, logits in words_in(text):
        label = labels[logits.argmax()]
        if spans and (spans[-1]["end"], spans[-1]["label"]) == (start, label):  # as in EE.UU.
            start = spans.pop()["start"]
        spans.append({"start": start, "end": end, "text": text[start:end], "label": label})
    return spans

"""


def decoding(max_length: int, by_word: bool) -> str:
    """The functions that lead from a text to `spans_in(text)`."""
    words = _TOKENS_AND_WORDS.format(max_length=max_length, overlap=OVERLAP, unit=UNIT.pattern)
    return words + (_SINGLE_WORDS if by_word else _ENTITIES)
