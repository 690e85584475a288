"""How a stranger uses each kind of model: the code that the card shows and the check runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.files import read_json
from ..inference.formats import GRAPH, Role, config_of, is_export, summary_prefix, writes
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING, TASKS, task_name
from ..tasks.tagging import Tagging
from ..tokenizer.saving import CONFIG_FILE
from . import tagger_code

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
# For each task of whole texts, what the stock pipeline is told, and what is printed of an export's output.
PIPELINE_OPTIONS = {
    SINGLE_LABEL: "truncation=True",
    MULTI_LABEL: "truncation=True, top_k=None",
    REGRESSION: "truncation=True",
}
_LABELS = 'with open("config.json", encoding="utf-8") as file:\n    labels = json.load(file)["id2label"]\n'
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
WRITER_SETUP = """from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained({source}), AutoTokenizer.from_pretrained({source})"""
WRITER_USE = """inputs = tokenizer({text}, truncation=True, return_token_type_ids=False, return_tensors="pt")
[output] = model.generate(**inputs)
print(tokenizer.decode(output, skip_special_tokens=True))"""


@dataclass(frozen=True)
class Usage:
    setup: str
    example: Any
    use: str  # reads the variable, and prints the answer
    variable: str = "text"

    def __str__(self) -> str:
        return f"{self.setup}\n{self.applied_to(self.example)}"

    def applied_to(self, value: Any) -> str:
        return f"{self.variable} = {value!r}\n{self.use}"


def pipeline_of(folder: Path, role: Role) -> str:
    if role == "classifier":
        return TASKS[task_name(config_of(folder))].pipeline
    if role == "summarizer":
        return "extractive-summarization"
    return "feature-extraction" if is_export(folder) else "fill-mask"


def snippet(folder: Path, role: Role, repo_id: str) -> str:
    return str(usage_of(folder, role, repo_id))


def usage_of(folder: Path, role: Role, repo_id: str) -> Usage:
    config = config_of(folder)
    source = f'"{repo_id}", trust_remote_code=True' if any(folder.glob("*.py")) else f'"{repo_id}"'
    if role == "classifier" and task_name(config) == TAGGING:
        return _tagger(folder, source)
    if is_export(folder):
        return _export(config, role)
    if writes(folder):
        text = f"{prefix!r} + text" if (prefix := summary_prefix(config)) else "text"
        return Usage(WRITER_SETUP.format(source=source), DOCUMENT, WRITER_USE.format(text=text))
    setup = f'from transformers import pipeline\n\nmodel = pipeline("{pipeline_of(folder, role)}", {source})'
    if role == "classifier":
        example = {"text": TWEET, "text_pair": TOPIC} if config.get("reads_context") else TWEET
        return Usage(setup, example, f"print(model(text, {PIPELINE_OPTIONS[task_name(config)]}))")
    if role == "encoder":
        mask = read_json(folder / CONFIG_FILE).get("mask_token", "[MASK]")
        return Usage(setup, f"jajaja qué {mask} 😂 @ana", "print(model(text))")
    return Usage(setup, DOCUMENT, "print(model(text))")


def _tagger(folder: Path, source: str) -> Usage:
    if is_export(folder):
        loading = tagger_code.WITH_ONNX.format(source=f'"{GRAPH}"')
    else:
        loading = tagger_code.WITH_TRANSFORMERS.format(source=source)
    max_length = read_json(folder / CONFIG_FILE)["model_max_length"]
    decoding = tagger_code.decoding(max_length, Tagging.from_config(config_of(folder)).by_word)
    return Usage(loading + decoding, TWEET, "print(spans_in(text))")


def _export(config: dict[str, Any], role: Role) -> Usage:
    """To be run in the folder."""
    if role == "classifier":
        use = EXPORT_USE.format(output="logits", ending=EXPORT_ENDINGS[task_name(config)])
    else:
        use = EXPORT_USE.format(output="sentence_embedding", ending="print(output.shape)")
    setup = f"import json\n\n{EXPORT_SETUP}" if _LABELS in use else EXPORT_SETUP
    return Usage(setup, [(TWEET, TOPIC) if config.get("reads_context") else TWEET], use, "texts")


def requirements(folder: Path, role: Role) -> list[str]:
    if is_export(folder):
        return ["onnxruntime", "tokenizers"]
    if writes(folder):
        return ["torch", "transformers"]
    config = config_of(folder)
    shape = (
        config.get("encoder") or (config.get("classifier") or {}).get("body") or config.get("shape", {}).get("encoder")
    )
    needed = {"sentencex": role == "summarizer", "entmax": (shape or {}).get("attention", "softmax") != "softmax"}
    return ["torch", "transformers", *(name for name in needed if needed[name])]
