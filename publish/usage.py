"""How a stranger uses each kind of model."""

from pathlib import Path

from ..core.files import read_json
from ..inference.formats import GRAPH, Role, config_of, is_export, summary_prefix, writes
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING, TASKS, task_name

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
# For each task, what the stock pipeline is told, and what is printed of an export's output.
PIPELINE_OPTIONS = {
    SINGLE_LABEL: "truncation=True",
    MULTI_LABEL: "truncation=True, top_k=None",
    REGRESSION: "truncation=True",
    TAGGING: 'aggregation_strategy="simple"',
}
_LABELS = 'with open("config.json", encoding="utf-8") as file:\n    labels = json.load(file)["id2label"]\n'
EXPORT_ENDINGS = {
    SINGLE_LABEL: _LABELS + "print([labels[str(row.argmax())] for row in output])",
    MULTI_LABEL: _LABELS + "print([[labels[str(at)] for at, logit in enumerate(row) if logit > 0] for row in output])",
    REGRESSION: "print(output[:, 0].tolist())",
    TAGGING: _LABELS
    + """for text, each, rows in zip(texts, batch, output):
    print([(text[start:end], labels[str(row.argmax())]) for (start, end), row in zip(each.offsets, rows) if end])""",
}
EXPORT_LINES = """from onnxruntime import InferenceSession
from tokenizers import Tokenizer

model, tokenizer = InferenceSession("{graph}"), Tokenizer.from_file("tokenizer.json")
tokenizer.encode_special_tokens = True  # a "[SEP]" that someone typed is only text
texts = {texts}
batch = tokenizer.encode_batch(texts)
inputs = {{"input_ids": [each.ids for each in batch], "attention_mask": [each.attention_mask for each in batch]}}
[output] = model.run(["{output}"], inputs)
{ending}"""
# transformers 5 has no pipeline for summaries.
WRITER_LINES = """from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained({name!r}), AutoTokenizer.from_pretrained({name!r})
inputs = tokenizer({text!r}, truncation=True, return_token_type_ids=False, return_tensors="pt")
[output] = model.generate(**inputs)
print(tokenizer.decode(output, skip_special_tokens=True))"""


def pipeline_of(folder: Path, role: Role) -> str:
    if role == "classifier":
        return TASKS[task_name(config_of(folder))].pipeline
    if role == "summarizer":
        return "extractive-summarization"
    return "feature-extraction" if is_export(folder) else "fill-mask"


def export_snippet(folder: Path, role: Role, texts: list[str | tuple[str, str]] | None = None) -> str:
    """To be run in the folder."""
    config = config_of(folder)
    example = (TWEET, TOPIC) if config.get("reads_context") else TWEET
    output, ending = (
        ("logits", EXPORT_ENDINGS[task_name(config)])
        if role == "classifier"
        else ("sentence_embedding", "print(output.shape)")
    )
    lines = EXPORT_LINES.format(graph=GRAPH, texts=texts or [example], output=output, ending=ending)
    return "import json\n\n" * ("json." in ending) + lines


def writer_snippet(folder: Path, name: str, document: str = DOCUMENT) -> str:
    return WRITER_LINES.format(name=name, text=summary_prefix(config_of(folder)) + document)


def snippet(folder: Path, role: Role, repo_id: str) -> str:
    if is_export(folder):
        return export_snippet(folder, role)
    if writes(folder):
        return writer_snippet(folder, repo_id)
    remote = ", trust_remote_code=True" if any(folder.glob("*.py")) else ""
    if role == "summarizer":
        call = f'"{DOCUMENT}"'
    elif role == "encoder":
        call = repr(f"jajaja qué {read_json(folder / 'tokenizer_config.json').get('mask_token', '[MASK]')} 😂 @ana")
    else:
        config = config_of(folder)
        text = f'{{"text": "{TWEET}", "text_pair": "{TOPIC}"}}' if config.get("reads_context") else f'"{TWEET}"'
        call = f"{text}, {PIPELINE_OPTIONS[task_name(config)]}"
    return (
        f'from transformers import pipeline\n\nmodel = pipeline("{pipeline_of(folder, role)}", "{repo_id}"{remote})\n'
        f"print(model({call}))"
    )


def requirements(folder: Path, role: Role) -> list[str]:
    if is_export(folder):
        return ["onnxruntime", "tokenizers"]
    if writes(folder):
        return ["torch", "transformers"]
    config = config_of(folder)
    shape = (
        config.get("encoder") or (config.get("classifier") or {}).get("body") or config.get("shape", {}).get("encoder")
    )
    sparse = (shape or {}).get("attention", "softmax") != "softmax"
    return ["torch", "transformers", *["sentencex"] * (role == "summarizer"), *["entmax"] * sparse]
