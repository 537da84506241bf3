"""A quicker way to train a BERT of sentence-transformers on a CPU, with the same arithmetic, for the SetFit peer.

Half of a shuffled batch is padding, which this does not multiply. Drawing dropout's masks takes as long as the rest, so
they are cut from one long draw at random places.
"""

import functools
import random

import torch


@functools.cache
def draws(p, dtype):
    return (torch.rand(1 << 25) >= p).to(dtype) / (1 - p)


def dropout(x, p, training, inplace=False):
    if not training:
        return x
    start = random.randrange(len(masks := draws(p, x.dtype)) - x.numel())
    return x * masks[start : start + x.numel()].view(x.shape)


def token_embeddings(bert, ids, mask):
    def padded(x):
        return x.new_zeros(*mask.shape, x.shape[1]).index_put((mask,), x)

    x = bert.embeddings(ids)[mask]
    for layer in bert.encoder.layer:
        own = layer.attention.self
        q, k, v = (
            padded(each(x)).unflatten(2, (own.num_attention_heads, -1)).transpose(1, 2)
            for each in (own.query, own.key, own.value)
        )
        scores = (q * q.shape[-1] ** -0.5) @ k.mT + torch.where(mask, 0, -torch.inf).to(q.dtype)[:, None, None]
        x = layer.attention.output((own.dropout(scores.softmax(-1)) @ v).transpose(1, 2).flatten(2)[mask], x)
        x = layer.output(layer.intermediate(x), x)
    return padded(x)


def speed_up(body, bfloat16):
    def forward(features, **_):
        with torch.autocast("cpu", enabled=bfloat16):
            found = token_embeddings(body[0].auto_model, features["input_ids"], features["attention_mask"].bool())
        return {**features, "token_embeddings": found.float()}

    texts = ["Short.", "A longer text, so that the other one is padded."]
    expected, body[0].forward = body.encode(texts, convert_to_tensor=True), forward
    torch.testing.assert_close(body.encode(texts, convert_to_tensor=True), expected, rtol=0.02, atol=0.02)
    torch.nn.functional.dropout = dropout
