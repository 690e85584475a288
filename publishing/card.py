"""The model card, written from the manifests of the model and its ancestors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

import jinja2
from huggingface_hub import EvalResult, ModelCardData

from ..core.files import read_json
from ..core.markup import markdown_table, markdown_text
from ..core.progress import format_duration
from ..finetune.scores import BASELINES, scores_in
from ..inference.formats import ORIGINAL_WEIGHTS, SCRIPT, Role, config_of, is_export, is_seq2seq
from ..scoring.metrics import LOWER_IS_BETTER, decimals_for, format_score, heading, title
from ..tasks import TASKS, labels_in, task_name
from .privacy import shareable_settings
from .usage import carries_code, pipeline_task, requirements, usage_of

Manifest = dict[str, Any]
RECIPE = "recipe.yaml"
ROUGE = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}
# The hub's name for a kind of metric, where it is not ours.
METRIC_TYPES = dict.fromkeys(ROUGE, "rouge") | dict.fromkeys(("macro_f1", "micro_f1", "entity_f1"), "f1")


@dataclass(frozen=True)
class Card:
    """The data for card.md.jinja. `str(card)` is the README.md."""

    folder: Path
    role: Role
    repo_id: str
    lineage: list[Manifest]  # the model's own manifest comes first; a folder outside a store has none
    licence: str
    notes: str  # the author's own Markdown
    own_metrics: dict[str, Any] = field(default_factory=dict)  # of a model that has no manifest yet

    def __str__(self) -> str:
        template = Path(__file__).with_name("card.md.jinja").read_text("utf-8")
        environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
        environment.filters |= {"text": markdown_text, "table": markdown_table, "figure": format_score, "metric": title}
        body = environment.from_string(template).render(
            card=self,
            config=config_of(self.folder),
            snippet=usage_of(self.folder, self.role, self.repo_id),
            requirements=requirements(self.folder, self.role),
            last_layer_pools=(self.folder / ORIGINAL_WEIGHTS).exists(),
            carries_code=carries_code(self.folder),
            has_recipe=(self.folder / RECIPE).exists(),
            has_script=(self.folder / SCRIPT).exists(),
        )
        return f"---\n{self._metadata().to_yaml()}\n---\n\n{body}"

    @property
    def metrics(self) -> dict[str, Any]:
        return self.lineage[0].get("metrics", {}) if self.lineage else self.own_metrics

    @property
    def labels(self) -> list[str]:
        return labels_in(config_of(self.folder)) if self.role == "classifier" else []

    @property
    def task(self) -> str | None:
        return task_name(config_of(self.folder)) if self.role == "classifier" else None

    @property
    def metric_names(self) -> dict[str, str]:
        """The heading of each metric that is shown, with the main metric first."""
        if self.task:
            return {key: heading(key) for key in (self.metrics.get("metric"), *TASKS[self.task].metrics) if key}
        return ROUGE if self.role == "summarizer" else {}

    @property
    def is_abstractive(self) -> bool:
        return is_seq2seq(self.folder)

    @property
    def pipeline_tag(self) -> str:
        return "summarization" if self.role == "summarizer" else pipeline_task(self.folder, self.role)

    @property
    def max_length(self) -> int:
        stated = read_json(self.folder / "tokenizer_config.json").get("model_max_length", 512)
        return min(stated, config_of(self.folder).get("max_position_embeddings", stated))

    @property
    def base_model(self) -> str | None:
        return self._hub_origin(self.lineage[0]) if self.lineage else None

    @property
    def teacher(self) -> str | None:
        for manifest in self._weight_lineage(self.lineage[0]) if self.lineage else ():
            for used in manifest["inputs"].get("teacher", []):
                source = self._manifest_of(used)
                members = [self._display_name(each) for each in source["inputs"].get("members", [])] if source else []
                return self._display_name(used) + (f", an average of {' and '.join(members)}" if members else "")
        return None

    def _display_name(self, used: dict[str, Any]) -> str:
        name = (used.get("hub") or used.get("artifact") or "a local model").partition("@")[0]
        origin = (source := self._manifest_of(used)) and self._hub_origin(source)
        return f"{name} (trained from {origin})" if origin else name

    def _manifest_of(self, used: dict[str, Any]) -> Manifest | None:
        return next((each for each in self.lineage[1:] if each["fingerprint"] == used.get("fingerprint")), None)

    def _weight_lineage(self, manifest: Manifest) -> Iterator[Manifest]:
        """Yield the manifest and those of the stages that it took its weights from, which excludes teachers."""
        yield manifest
        for earlier in filter(None, map(self._manifest_of, _initial_weights(manifest))):
            yield from self._weight_lineage(earlier)

    def _hub_origin(self, manifest: Manifest) -> str | None:
        starts = (start for each in self._weight_lineage(manifest) for start in _initial_weights(each))
        return next((start["hub"].partition("@")[0] for start in starts if "hub" in start), None)

    def _metadata(self) -> ModelCardData:
        dataset = self._dataset_name()
        # The hub accepts only a valid repository name as a dataset's type.
        identifier = re.sub(r"[^\w-]", "", normalize("NFD", dataset), flags=re.ASCII).strip("-_") or "data"
        results = [
            EvalResult(
                self.pipeline_tag, identifier, dataset, METRIC_TYPES.get(key, key),
                round(scores[key], decimals_for(scores[key], 3) if key in LOWER_IS_BETTER else 2),
                dataset_config=variant, dataset_split=split, metric_name=name,
            )
            for split, variant, scores in self._scored()
            for key, name in self.metric_names.items()
        ]  # fmt: skip
        if loss := self.metrics.get("heldout_masked_loss"):
            results.append(
                EvalResult("fill-mask", identifier, dataset, "loss", round(loss, 3), metric_name="Held-out masked loss")
            )
        return ModelCardData(
            language=config_of(self.folder).get("reading", {}).get("language", "es"),
            license=self.licence,
            library_name="onnx" if is_export(self.folder) else "transformers",
            pipeline_tag=self.pipeline_tag,
            base_model=self.base_model,
            tags=["tuitbert"] if self.role == "summarizer" else ["tuitbert", "twitter"],
            model_name=self.repo_id.rpartition("/")[2],
            eval_results=results or None,
        )

    def _dataset_name(self) -> str:
        data = ((self.lineage[0]["inputs"].get("data") if self.lineage else None) or [{}])[0]
        if (source := self._manifest_of(data)) and source["kind"] == "encode":
            [data] = source["inputs"]["corpus"]
        return data.get("artifact", "data").partition("@")[0]

    def _scored(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for split, variants in scores_in(self.metrics).items():
            for variant, scores in variants.items():
                yield split, variant, scores

    def scores(self) -> list[list[str]]:
        """Return the table of results, headings first."""
        rows = [
            {"Split": split, "Variant": variant} | self._score_cells(split, variant, scores)
            for split, variant, scores in self._scored()
        ]
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
        return [headings, *([row.get(heading, "") for heading in headings] for row in rows)] if rows else []

    def _score_cells(self, split: str, variant: str, scores: dict[str, Any]) -> dict[str, str]:
        names = self.metric_names
        first = next(iter(names))
        row = {"Rows": f"{scores['rows']:,}"} | {name: format_score(scores[key], key) for key, name in names.items()}
        if interval := scores.get("intervals", {}).get(first):
            row[f"{names[first]}, 95% interval"] = " to ".join(format_score(each, first) for each in interval)
        if split in (seeds := self.metrics.get("seeds", {})):
            row[f"Over {len(seeds['seeds'])} seeds"] = " ± ".join(
                format_score(seeds[split][variant][key], first) for key in ("mean", "std")
            )
        if self.role == "summarizer":
            row["Best lead"] = " / ".join(f"{scores['lead'][key]:.1f}" for key in names)
        elif baselines := self.metrics.get("baselines"):
            for system, splits in baselines.items():
                row[f"{BASELINES[system]} baseline"] = format_score(splits[split][variant][first], first)
        return row

    def _oldest_first(self) -> list[Manifest]:
        return sorted(self.lineage, key=lambda manifest: manifest.get("started", "9"))  # a checkpoint has no date

    def stages(self) -> list[list[str]]:
        rows = [
            [each["name"], each["kind"], _size(each), _compute(each), each["fingerprint"][:12]]
            for each in self._oldest_first()
        ]
        return [["Stage", "Kind", "Size", "Compute", "Fingerprint"], *rows]

    def settings(self) -> list[list[str]]:
        rows = []
        for manifest in self._oldest_first():
            shown = {key: value for key, value in shareable_settings(manifest).items() if key != "resources"}
            if values := ", ".join(_flattened(shown)):
                rows.append([manifest["name"], values])
        return [["Stage", "Settings"], *rows]


def _initial_weights(manifest: Manifest) -> list[dict[str, Any]]:
    return [each for key in ("encoder", "init", "model") for each in manifest["inputs"].get(key, [])]


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {' '.join(map(str, value)) if isinstance(value, list) else value}"


def _size(manifest: Manifest) -> str:
    metrics = manifest.get("metrics", {})
    if manifest["kind"] == "dataset":
        splits = (split for split in metrics if split in ("train", "dev", "test"))
        return ", ".join(f"{metrics[split]['all']['rows']:,} {split}" for split in splits)
    nouns = {
        "tweets": "tweets",
        "pairs": "reply pairs",
        "vocab_size": "pieces",
        "words": "words",
        "parameters": "parameters",
        "tokens": "tokens",
    }
    figures = metrics["train"] if manifest["kind"] == "encode" else metrics
    return ", ".join(f"{figures[key]:,} {noun}" for key, noun in nouns.items() if key in figures)


def _compute(manifest: Manifest) -> str:
    if "environment" not in manifest:
        return ""
    processes, device = manifest["environment"]["processes"], manifest["metrics"].get("device")
    shared = f", {processes} processes" if processes > 1 else ""
    return format_duration(manifest["seconds"]) + shared + (f" on {device}" if device else "")
