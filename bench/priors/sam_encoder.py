"""SAM's image encoder (Kirillov et al., 2023), from transformers' modules, in pieces that fit a CPU's cache.

Taken whole, a layer spends a third of its time on fresh memory: ViT-B's position biases alone are 800 MB.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

_BAND = 16
"""Rows of tokens taken at once, where windows do not decide it."""


def encode(encoder: Any, pixels: Float[Tensor, "1 3 height width"]) -> Float[Tensor, "1 channels rows columns"]:
    """What `encoder`, a `SamVisionEncoder`, gives, up to rounding."""
    tokens = (encoder.patch_embed(pixels) + encoder.pos_embed)[0].contiguous()
    for layer in encoder.layers:
        attend = _within_windows if layer.window_size else _everywhere
        for band in tokens.split(layer.window_size or len(tokens)):
            band += layer.attn.proj(attend(layer, layer.attn.qkv(layer.layer_norm1(band))))
        for band in tokens.split(_BAND):
            band += layer.mlp(layer.layer_norm2(band))
    return encoder.neck(tokens[None])


def _within_windows(layer: Any, qkv: Float[Tensor, "rows columns 3*c"]) -> Float[Tensor, "rows columns c"]:
    """Attention in one row of windows. SAM pads them with zeros, whose projection is just the bias."""
    side, heads, (rows, columns, width) = layer.window_size, layer.attn.num_attention_heads, qkv.shape
    padded = layer.attn.qkv.bias.repeat(side, columns + -columns % side, 1)
    padded[:rows, :columns] = qkv
    queries, keys, values = padded.view(side, -1, side, 3, heads, width // 3 // heads).permute(3, 1, 4, 0, 2, 5)
    attended = _attend(queries[:, :, :rows], keys, values, *_offset_codes(layer.attn, side, slice(rows)))
    return attended.permute(2, 0, 3, 1, 4).reshape(rows, -1, width // 3)[:, :columns]


def _everywhere(layer: Any, qkv: Float[Tensor, "side side 3*c"]) -> Float[Tensor, "side side c"]:
    side, heads = len(qkv), layer.attn.num_attention_heads
    queries, keys, values = qkv.view(1, side, side, 3, heads, -1).permute(3, 0, 4, 1, 2, 5).contiguous()
    attended = torch.empty_like(queries)
    # A band of one head is work for four threads.
    at_once = -(-torch.get_num_threads() // 4)
    for top in range(0, side, _BAND):
        rows = slice(top, top + _BAND)
        codes = _offset_codes(layer.attn, side, rows)
        for head in range(0, heads, at_once):
            some = slice(head, head + at_once)
            attended[:, some, rows] = _attend(queries[:, some, rows], keys[:, some], values[:, some], *codes)
    return attended[0].permute(1, 2, 0, 3).flatten(2)


def _offset_codes(
    attention: Any, side: int, rows: slice
) -> tuple[Float[Tensor, "rows side d"], Float[Tensor, "side side d"]]:
    """The learnt code of the offset from each query's row to each key's row, and likewise for columns."""
    down, across = (attention.get_rel_pos(side, side, table) for table in (attention.rel_pos_h, attention.rel_pos_w))
    return down[rows], across


def _attend(
    queries: Float[Tensor, "windows heads rows side d"],
    keys: Float[Tensor, "windows heads side side d"],
    values: Float[Tensor, "windows heads side side d"],
    down: Float[Tensor, "rows side d"],
    across: Float[Tensor, "side side d"],
) -> Float[Tensor, "windows heads rows side d"]:
    """With the decomposed relative positions of MViTv2 (Li et al., 2022, equations 3 and 4)."""
    by_row = torch.einsum("whyxd,ykd->whyxk", queries, down).contiguous()
    by_column = torch.einsum("whyxd,xkd->whyxk", queries, across).contiguous()
    bias = (by_row[..., None] + by_column[..., None, :]).flatten(4).flatten(2, 3)
    q, k, v = (part.flatten(2, 3) for part in (queries, keys, values))
    return functional.scaled_dot_product_attention(q, k, v, attn_mask=bias).unflatten(2, queries.shape[2:4])
