"""Iterative magnitude pruning with rewinding, which looks for lottery tickets (Frankle and Carbin, 2019)."""

from dataclasses import replace

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from ...core.errors import UserError
from ...core.stage import Metrics
from ...finetune.classify.examples import dev_examples, train_examples
from ...finetune.classify.selection import selection_score
from ...finetune.classify.training import Estimator, ModelTrainer, TrainedModel
from ...finetune.contamination import contaminated_rows
from ...inference.folders import load_weights
from ...modeling.encoder import LayerStack
from .base import AuditContext

NEXT_MASKS = "masks.safetensors"
Masks = dict[str, Tensor]  # for each pruned matrix, which of its weights are kept


class LotteryTickets:
    """Finds masks on the first variant, and trains each on both variants, beside a random mask of the same size."""

    def __init__(self, audit: AuditContext) -> None:
        self.audit, self.seed = audit, audit.settings.seed
        self.trainings = {variant: audit.retraining_settings(train_on=[variant]) for variant in audit.variants}
        self.left_out = contaminated_rows(audit.splits, {})["dev"]
        if not self.trainings:
            raise UserError("audits: pruning needs a variant that both train and dev have.")

    def __call__(self) -> Metrics:
        (source, settings), *_ = self.trainings.items()
        rounds, masks = [], {}
        with self.audit.trainer("pruning", settings) as trainer:
            for number in range(self.audit.settings.pruning_rounds + 1):
                kinds = {"ticket": masks} | ({"random": random_masks(masks, self.seed)} if masks else {})
                finished = {
                    variant: {
                        kind: self._train(trainer, f"round-{number}-{kind}", variant, each)
                        for kind, each in kinds.items()
                    }
                    for variant in self.trainings
                }
                scores = {
                    variant: {kind: each.metrics["macro_f1"] for kind, each in by_kind.items()}
                    for variant, by_kind in finished.items()
                }
                rounds.append({"kept": finished[source]["ticket"].metrics["kept"], "macro_f1": scores})
                masks = load_weights(finished[source]["ticket"].folder / NEXT_MASKS)
        return {"found_on": source, "weights": sum(each.numel() for each in masks.values()), "rounds": rounds}

    def _train(self, trainer: ModelTrainer, name: str, variant: str, masks: Masks) -> TrainedModel:
        settings, matrices, order = self.trainings[variant], {}, list(self.trainings).index(variant)
        splits = self.audit.splits
        train, dev = train_examples(splits, settings), dev_examples(splits, settings, self.left_out)

        def finish(estimator: Estimator) -> Metrics:
            if order == 0:
                save_file(magnitude_masks(matrices), estimator.folder / NEXT_MASKS)
            kept = torch.cat([each.flatten() != 0 for each in matrices.values()]).double().mean().item()
            return {"kept": round(100 * kept, 2), "macro_f1": selection_score(estimator.logits(dev), dev, "macro_f1")}

        pruned = replace(trainer, prepare=lambda network: matrices.update(prune(network, masks)))
        return pruned.train(f"{name}-variant-{order + 1}", settings, train, None, finish)


def prune(network: nn.Module, masks: Masks) -> dict[str, Tensor]:
    """Mask the layers' matrices and return them. A zero weight that gets no gradient stays zero under AdamW."""
    layers = next(each for each in network.modules() if isinstance(each, LayerStack))
    matrices: dict[str, Tensor] = {
        name: each.weight for name, each in layers.named_modules() if isinstance(each, nn.Linear)
    }
    for name, mask in masks.items():
        matrices[name].data *= mask
        matrices[name].register_hook(lambda gradient, mask=mask: gradient * mask.to(gradient.device))
    return matrices


def magnitude_masks(matrices: dict[str, Tensor]) -> Masks:
    """Return masks that keep the larger half of the nonzero weights, matrix by matrix because their scales differ."""
    magnitudes = {name: each.detach().abs().cpu() for name, each in matrices.items()}
    return {name: each > each[each > 0].median() for name, each in magnitudes.items()}


def random_masks(masks: Masks, seed: int) -> Masks:
    """Return masks that keep as many weights of each matrix, at random positions."""
    generator = torch.Generator().manual_seed(seed)
    return {
        name: mask.flatten()[torch.randperm(mask.numel(), generator=generator)].view_as(mask)
        for name, mask in sorted(masks.items())
    }
