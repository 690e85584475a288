"""The usage snippet for each kind of model. The model card shows it, and the check runs it without tuitbert."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..core.files import read_json
from ..inference.formats import GRAPH, Role, config_of, is_export, is_seq2seq, summary_prefix
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING, TASKS, task_name
from ..tasks.tagging import Tagging
from ..tasks.words import OVERLAP, UNIT
from ..tokenizer.serialization import TOKENIZER_CONFIG_FILE

TWEET, TOPIC = "jajaja qué día 😂 @ana", "el tema del tuit"
AWKWARD_TWEETS = (
    TWEET,
    "RT @Ana_B: ¡¡NOOOOO puede ser!! El año 2024 &amp; más https://t.co/x1 #QuéLocura",
    "👩‍👩‍👧 🇲🇽 ñandú\tpingüino…",
    "no me gustó nada, la verdad " * 120,
)
DOCUMENT = (
    "El ayuntamiento abrirá el lunes una nueva biblioteca en el barrio del puerto. El edificio tiene tres plantas. "
    "Las obras han durado dos años y han costado cuatro millones. Los vecinos la pedían desde hace una década."
)
_LABELS = 'with open("config.json", encoding="utf-8") as file:\n    labels = json.load(file)["id2label"]\n'
# How the snippet of an export prints the output, for each task but tagging.
EXPORT_ENDINGS = {
    SINGLE_LABEL: _LABELS + "print([labels[str(row.argmax())] for row in output])",
    MULTI_LABEL: _LABELS + "print([[labels[str(at)] for at, logit in enumerate(row) if logit > 0] for row in output])",
    REGRESSION: "print(output[:, 0].tolist())",
}
EXPORT_SETUP = f"""from onnxruntime import InferenceSession
from tokenizers import Tokenizer

model, tokenizer = InferenceSession("{GRAPH}"), Tokenizer.from_file("tokenizer.json")
tokenizer.encode_special_tokens = True  # a "[SEP]" that someone typed is only text"""
EXPORT_USE = """batch = tokenizer.encode_batch(texts)
inputs = {{"input_ids": [each.ids for each in batch], "attention_mask": [each.attention_mask for each in batch]}}
[output] = model.run(["{output}"], inputs)
{ending}"""
# transformers 5 has no pipeline for summaries.
SEQ2SEQ_SETUP = """from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained({source}), AutoTokenizer.from_pretrained({source})"""
SEQ2SEQ_USE = """inputs = tokenizer({text}, truncation=True, return_token_type_ids=False, return_tensors="pt")
[output] = model.generate(**inputs)
print(tokenizer.decode(output, skip_special_tokens=True))"""

# A tagger's snippet repeats `tasks/words.py` and the decoding of `tasks/tagging.py`, because no `aggregation_strategy`
# of the stock pipeline gives our spans. "simple" cuts inside words, "first" takes punctuation into them unless the
# tokenizer is WordPiece, and both stop at the model's length and cover only part of a mention.
# Either setup defines `tokenizer`, `labels` and `logits_of` for the functions that follow.
TAGGER_SETUP = """import re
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
EXPORTED_TAGGER_SETUP = """import json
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
    """Return each token's offsets and logits. A long text is read in overlapping windows."""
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
    """Return each word's start, its end and the logits of its first token."""
    pattern = r"{unit}"
    units, words = [match.span() for match in re.finditer(pattern, text)], []
    for (start, end), logits in tokens_in(text):
        if later := [unit for unit in units if unit[1] > start]:
            start, end = later[0][0], max([later[0], *(unit for unit in later if unit[0] < end)])[1]
            if words and start < words[-1][1]:
                words[-1][1] = max(words[-1][1], end)
            else:
                words.append([start, end, logits])
    # Text that no token covers, such as the start of a mention, joins the word that it touches.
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


@dataclass(frozen=True)
class Usage:
    """A snippet in parts, so that the check can repeat its last lines on other inputs."""

    setup: str
    example: Any
    use: str  # reads the variable, and prints the answer
    variable: str = "text"

    def __str__(self) -> str:
        return f"{self.setup}\n{self.applied_to(self.example)}"

    def applied_to(self, value: Any) -> str:
        return f"{self.variable} = {value!r}\n{self.use}"


def pipeline_task(folder: Path, role: Role) -> str:
    if role == "classifier":
        return TASKS[task_name(config_of(folder))].pipeline
    if role == "summarizer":
        return "extractive-summarization"
    return "feature-extraction" if is_export(folder) else "fill-mask"


def carries_code(folder: Path) -> bool:
    """Return whether transformers would have to run a file of the model's. An export's scripts are for people."""
    return not is_export(folder) and any(folder.glob("*.py"))


def usage_of(folder: Path, role: Role, repo_id: str) -> Usage:
    config = config_of(folder)
    source = f'"{repo_id}", trust_remote_code=True' if carries_code(folder) else f'"{repo_id}"'
    if role == "classifier" and task_name(config) == TAGGING:
        return _tagger_usage(folder, source)
    if is_export(folder):
        return _export_usage(config, role)
    if is_seq2seq(folder):
        text = f"{prefix!r} + text" if (prefix := summary_prefix(config)) else "text"
        return Usage(SEQ2SEQ_SETUP.format(source=source), DOCUMENT, SEQ2SEQ_USE.format(text=text))
    setup = f'from transformers import pipeline\n\nmodel = pipeline("{pipeline_task(folder, role)}", {source})'
    if role == "classifier":
        example = {"text": TWEET, "text_pair": TOPIC} if config.get("reads_context") else TWEET
        options = "truncation=True, top_k=None" if task_name(config) == MULTI_LABEL else "truncation=True"
        return Usage(setup, example, f"print(model(text, {options}))")
    if role == "encoder":
        mask = read_json(folder / TOKENIZER_CONFIG_FILE).get("mask_token", "[MASK]")
        return Usage(setup, f"jajaja qué {mask} 😂 @ana", "print(model(text))")
    return Usage(setup, DOCUMENT, "print(model(text))")


def _tagger_usage(folder: Path, source: str) -> Usage:
    if is_export(folder):
        loading = EXPORTED_TAGGER_SETUP.format(source=f'"{GRAPH}"')
    else:
        loading = TAGGER_SETUP.format(source=source)
    max_length = read_json(folder / TOKENIZER_CONFIG_FILE)["model_max_length"]
    words = _TOKENS_AND_WORDS.format(max_length=max_length, overlap=OVERLAP, unit=UNIT.pattern)
    spans = _SINGLE_WORDS if Tagging.from_config(config_of(folder)).by_word else _ENTITIES
    return Usage(loading + words + spans, TWEET, "print(spans_in(text))")


def _export_usage(config: dict[str, Any], role: Role) -> Usage:
    """Return the snippet of an export, which is run from inside the model's folder."""
    if role == "classifier":
        use = EXPORT_USE.format(output="logits", ending=EXPORT_ENDINGS[task_name(config)])
    else:
        use = EXPORT_USE.format(output="sentence_embedding", ending="print(output.shape)")
    setup = f"import json\n\n{EXPORT_SETUP}" if _LABELS in use else EXPORT_SETUP
    return Usage(setup, [(TWEET, TOPIC) if config.get("reads_context") else TWEET], use, "texts")


def pinned(package: str) -> str:
    """Return the requirement of exactly the version that is installed, with which snippets and exports are checked."""
    return f"{package}=={version(package).partition('+')[0]}"


def requirements(folder: Path, role: Role) -> list[str]:
    """Return the packages that the snippet needs."""
    if is_export(folder):
        return ["onnxruntime", pinned("tokenizers")]  # Version 1 has another API.
    if is_seq2seq(folder):
        return ["torch", "transformers"]
    config = config_of(folder)
    # A summarizer keeps its encoder's configuration under "shape", and a classifier under "body".
    encoder = config.get("shape", config).get("encoder") or (config.get("classifier") or {}).get("body") or {}
    needed = {"sentencex": role == "summarizer", "entmax": encoder.get("attention", "softmax") != "softmax"}
    return ["torch", "transformers", *(name for name in needed if needed[name])]
