"""SAM's mask decoder (Kirillov et al., 2023), from transformers' modules, for many prompts on one image.

A prompt has 7 tokens and the image 4,096. So each projection of the image's tokens is moved to the other side of its
product, as in (q W) x for q (W x), and whatever no prompt changes is computed once.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

Tokens = Float[Tensor, "prompts tokens c"]
Pixels = Float[Tensor, "prompts pixels c"]

_BAND = 512
"""Pixels upscaled at once, so that they stay in a CPU's cache."""


class ImageDecoder:
    """Gives what `decoder`, a `SamMaskDecoder`, gives with `multimask_output`, up to rounding."""

    def __init__(
        self, decoder: Any, image: Float[Tensor, "c side side"], positions: Float[Tensor, "c side side"]
    ) -> None:
        self.decoder, self.side = decoder, image.shape[1]
        self.heads = decoder.transformer.final_attn_token_to_image.num_attention_heads
        self.image, positions = (values.flatten(1).T.contiguous() for values in (image, positions))
        # The part of each projection of (pixels + positions) that is known now. In the first layer, that is all of it.
        first, *later = (
            (layer.cross_attn_token_to_image.k_proj, layer.cross_attn_image_to_token.q_proj)
            for layer in decoder.transformer.layers
        )
        self.first, rest = first, sum(later, (decoder.transformer.final_attn_token_to_image.k_proj,))
        known = {linear: linear(self.image + positions) for linear in first}
        known |= {linear: linear(positions) for linear in rest}
        self.known = {linear: self._by_head(values.T).contiguous() for linear, values in known.items()}
        self.upscaling = _as_linear(decoder.upscale_conv1), _as_linear(decoder.upscale_conv2)

    def __call__(
        self, prompts: Float[Tensor, "prompts points c"]
    ) -> tuple[Float[Tensor, "prompts 3 4*side 4*side"], Float[Tensor, "prompts 3"]]:
        """Mask logits and their predicted IoU. The first mask token, for unambiguous prompts, is not read."""
        decoder, transformer = self.decoder, self.decoder.transformer
        outputs = torch.cat([decoder.iou_token.weight, decoder.mask_tokens.weight])
        tokens = codes = torch.cat([outputs.expand(len(prompts), -1, -1), prompts], dim=1)
        pixels = self.image.expand(len(prompts), -1, -1)
        for layer in transformer.layers:
            placed, residual = (tokens, 0) if layer.skip_first_layer_pe else (tokens + codes, tokens)
            tokens = layer.layer_norm1(residual + layer.self_attn(placed[None], placed[None], tokens[None])[0][0])
            tokens = layer.layer_norm2(tokens + self._read(layer.cross_attn_token_to_image, tokens + codes, pixels))
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            pixels = layer.layer_norm4(self._written(layer.cross_attn_image_to_token, tokens + codes, tokens, pixels))
        tokens = tokens + self._read(transformer.final_attn_token_to_image, tokens + codes, pixels)
        tokens = transformer.layer_norm_final_attn(tokens)
        filters = [network(tokens[:, i]) for i, network in enumerate(decoder.output_hypernetworks_mlps[1:], 2)]
        return self._masks(torch.stack(filters, dim=1), pixels), decoder.iou_prediction_head(tokens[:, 0])[:, 1:]

    def _read(self, attention: Any, queries: Tokens, pixels: Pixels) -> Tokens:
        """Attention from the tokens to the image."""
        weights = self._scores(attention.q_proj(queries), attention.k_proj, pixels).softmax(dim=3)
        means = (weights.flatten(1, 2) @ pixels).unflatten(1, (self.heads, -1))
        values = torch.einsum("phtc,hdc->pthd", means, self._by_head(attention.v_proj.weight))
        return attention.out_proj(values.flatten(2) + attention.v_proj.bias)

    def _written(self, attention: Any, keys: Tokens, tokens: Tokens, pixels: Pixels) -> Pixels:
        """The pixels plus their attention to the tokens. Each head's weights sum to 1, so it can carry some bias."""
        weights = self._scores(attention.k_proj(keys), attention.q_proj, pixels).softmax(dim=2)
        values = attention.v_proj(tokens).unflatten(2, (self.heads, -1))
        values = torch.einsum("pthd,hdc->phtc", values, self._by_head(attention.out_proj.weight.T))
        values = values + attention.out_proj.bias / self.heads
        return torch.baddbmm(pixels, weights.flatten(1, 2).mT, values.flatten(1, 2))

    def _scores(
        self, probes: Float[Tensor, "prompts tokens heads*d"], linear: nn.Linear, pixels: Pixels
    ) -> Float[Tensor, "prompts heads tokens pixels"]:
        """Scaled products of `probes` with `linear(pixels + positions)`."""
        probes = probes.unflatten(2, (self.heads, -1)).transpose(1, 2)
        probes = probes * probes.shape[3] ** -0.5
        scores = probes @ self.known[linear]
        if linear not in self.first:
            scores.flatten(1, 2).baddbmm_((probes @ self._by_head(linear.weight)).flatten(1, 2), pixels.mT)
        return scores

    def _masks(self, filters: Float[Tensor, "prompts 3 c/8"], pixels: Pixels) -> Float[Tensor, "prompts 3 h w"]:
        logits = torch.cat([filters @ self._upscaled(band).mT for band in pixels.split(_BAND, dim=1)], dim=2)
        logits = logits.unflatten(2, (self.side, self.side, 2, 2, 2, 2)).permute(0, 1, 2, 4, 6, 3, 5, 7)
        return logits.reshape(*filters.shape[:2], 4 * self.side, 4 * self.side)

    def _upscaled(self, pixels: Pixels) -> Float[Tensor, "prompts pixels*16 c/8"]:
        """Each pixel's four quarters stay together, as do the quarters of those."""
        norm, (first, second) = self.decoder.upscale_layer_norm, self.upscaling
        pixels = functional.linear(pixels, *first).view(len(pixels), -1, *norm.normalized_shape)
        pixels = functional.gelu(functional.layer_norm(pixels, norm.normalized_shape, norm.weight, norm.bias, norm.eps))
        return functional.gelu(functional.linear(pixels, *second)).view(len(pixels), 4 * pixels.shape[1], -1)

    def _by_head(self, rows: Float[Tensor, "heads*d n"]) -> Float[Tensor, "heads d n"]:
        return rows.unflatten(0, (self.heads, -1))


def _as_linear(convolution: Any) -> tuple[Float[Tensor, "4*c_out c_in"], Float[Tensor, "4*c_out"]]:
    """The weight and bias of a transposed convolution of size and stride 2, as a map from a pixel to its quarters."""
    return convolution.weight.permute(2, 3, 1, 0).flatten(0, 2), convolution.bias.repeat(4)
