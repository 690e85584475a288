"""Recorded attention, gradients and ablations, checked against stock transformers with the same weights."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from tuitbert.explain.ablation import Ablation, Head
from tuitbert.explain.attribution import build_explanation, tokenize_texts, trace_texts
from tuitbert.inference.loading import load_classifier
from tuitbert.modeling.packing import Inspector

TEXTS = [
    "Qué día",
    "Desafortunadamente @ana no vino a la extraordinaria fiesta 😢😢",
    "Me encanta este lugar, de verdad",
]


def both(folder):
    stock = AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager").eval()
    classifier = load_classifier(folder, "cpu")
    return stock, classifier, tokenize_texts(classifier, TEXTS)


def stock_loss(stock, texts, truth):
    logits = torch.cat([stock(torch.tensor([text.tokens.ids])).logits for text in texts])
    return torch.nn.functional.cross_entropy(logits, torch.tensor(truth)).item()


@pytest.mark.parametrize("architecture", ["bert", "albert"])
def test_recorded_attention_is_stock_eager_attention(stock_folders, architecture):
    stock, classifier, texts = both(stock_folders[architecture])
    classifier.network([text.tokens for text in texts], inspector=(inspector := Inspector(records=True)))
    for row, text in enumerate(texts):
        theirs = torch.cat(stock(torch.tensor([text.tokens.ids]), output_attentions=True).attentions)
        length = len(text.tokens.ids)
        torch.testing.assert_close(torch.stack(inspector.attention)[:, row, :, :length, :length], theirs)


def test_words_get_the_attention_and_gradient_of_their_pieces(stock_folders):
    stock, classifier, texts = both(stock_folders["bert"])
    embedded = []
    stock.bert.embeddings.register_forward_hook(lambda _module, _inputs, output: embedded.append(output))
    assert any(len(word.pieces) > 1 for text in texts for word in text.words)
    for row, trace in trace_texts(classifier.network, texts):
        pieces = [list(word.pieces) for word in texts[row].words]
        outputs = stock(torch.tensor([texts[row].tokens.ids]), output_attentions=True)
        attention = torch.cat(outputs.attentions).detach().numpy()
        given = [[attention[:, :, giver][..., taker].sum(-1).mean(-1) for taker in pieces] for giver in pieces]
        from_first = [attention[-1, :, 0][:, taker].sum(-1) for taker in pieces]
        np.testing.assert_allclose(trace.received[:-1], np.mean(given, axis=0).transpose(1, 2, 0)[:-1], atol=1e-5)
        np.testing.assert_allclose(trace.received[-1], np.transpose(from_first), atol=1e-5)

        loss = torch.nn.functional.cross_entropy(outputs.logits, outputs.logits.argmax(dim=1))
        [[gradient]] = torch.autograd.grad(loss, embedded[-1])
        norms = np.array([gradient[own].norm().item() for own in pieces])
        explained = build_explanation(texts[row], trace, classifier.labels, [[Head(1, 2)]] * 3)
        np.testing.assert_allclose(explained.relevance["gradient"], norms / norms.sum(), atol=1e-5)

        in_head = np.array(given)[..., 1, 2]
        np.testing.assert_allclose(explained.relevance["class_attention"], in_head.sum(0) / in_head.sum(), atol=1e-5)
        pairs = [(first, second) for second in range(len(pieces)) for first in range(second)]
        strongest = sorted(pairs, key=lambda pair: -in_head[pair] - in_head.T[pair])[:5]
        assert [pair[:2] for pair in explained.pairs] == strongest


def test_a_certain_prediction_keeps_its_gradient(stock_folders):
    _, classifier, texts = both(stock_folders["bert"])
    classifier.network.model.classifier.bias.data[0] = 200
    for _, trace in trace_texts(classifier.network, texts):
        assert trace.probabilities[0] == 1
        assert trace.gradient.min() > 1e-4


@pytest.mark.parametrize("heads", [[Head(0, 1)], [Head(2, 3)], [Head(0, 0), Head(1, 2), Head(1, 3)]])
def test_switching_heads_off_is_cutting_their_weights(stock_folders, heads):
    stock, classifier, texts = both(stock_folders["bert"])
    ablation = Ablation(classifier.network, [text.tokens for text in texts], np.arange(3), classifier.labels)
    for layer, number in heads:
        stock.bert.encoder.layer[layer].attention.output.dense.weight.data[:, 8 * number : 8 * number + 8] = 0
    assert ablation.without_heads(heads).loss == pytest.approx(stock_loss(stock, texts, [0, 1, 2]), abs=1e-5)
    assert abs(ablation.without_heads(heads).loss - ablation.intact.loss) > 1e-3


@pytest.mark.parametrize("layer", [0, 2])
def test_switching_a_layer_off_is_removing_it(stock_folders, layer):
    stock, classifier, texts = both(stock_folders["bert"])
    ablation = Ablation(classifier.network, [text.tokens for text in texts], np.arange(3), classifier.labels)
    del stock.bert.encoder.layer[layer]
    assert ablation.without_layer(layer).loss == pytest.approx(stock_loss(stock, texts, [0, 1, 2]), abs=1e-5)
    assert abs(ablation.without_layer(layer).loss - ablation.intact.loss) > 1e-3
