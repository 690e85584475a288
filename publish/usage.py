"""How a stranger uses each kind of model."""

from pathlib import Path

from ..core.files import read_json
from ..inference.formats import Role, config_of

PIPELINES: dict[Role, str] = {
    "classifier": "text-classification",
    "summarizer": "extractive-summarization",
    "encoder": "fill-mask",
}
TWEET = "jajaja qué día 😂 @ana"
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


def snippet(folder: Path, role: Role, repo_id: str) -> str:
    remote = ", trust_remote_code=True" if any(folder.glob("*.py")) else ""
    if role == "summarizer":
        call = f'"{DOCUMENT}"'
    elif role == "encoder":
        call = repr(f"jajaja qué {read_json(folder / 'tokenizer_config.json').get('mask_token', '[MASK]')} 😂 @ana")
    elif config_of(folder).get("reads_context"):
        call = f'{{"text": "{TWEET}", "text_pair": "el tema del tuit"}}, truncation=True'
    else:
        call = f'"{TWEET}", truncation=True'
    return (
        f'from transformers import pipeline\n\nmodel = pipeline("{PIPELINES[role]}", "{repo_id}"{remote})\n'
        f"print(model({call}))"
    )


def requirements(folder: Path, role: Role) -> list[str]:
    config = config_of(folder)
    shape = (
        config.get("encoder") or (config.get("classifier") or {}).get("body") or config.get("shape", {}).get("encoder")
    )
    sparse = (shape or {}).get("attention", "softmax") != "softmax"
    return ["torch", "transformers", *["sentencex"] * (role == "summarizer"), *["entmax"] * sparse]
