"""Publishing a stored classifier that pools by its mean as a stock one."""

from pathlib import Path
from typing import Any

from ..finetune.stock_form import has_stock_form, save_stock_form
from ..inference.folders import load_config
from ..inference.formats import config_of
from ..inference.networks import load_classifier_model


def pools_by_mean(folder: Path) -> bool:
    return has_stock_form(config_of(folder))


def save_as_stock(source: Path, config: dict[str, Any], target: Path) -> None:
    save_stock_form(load_classifier_model(source, load_config(source)).model, config, target)
