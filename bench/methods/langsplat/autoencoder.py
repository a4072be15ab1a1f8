"""The scene's own autoencoder: a scene holds few things, so their embeddings fit in a few dimensions."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import mse_loss, normalize

from bench.methods.common.perceptron import Perceptron, network
from bench.methods.langsplat.config import AutoencoderConfig
from bench.progress import track


def compress(
    embeddings: Float[Tensor, "masks d"], dimensions: int, config: AutoencoderConfig, generator: torch.Generator
) -> tuple[Float[np.ndarray, "masks dimensions"], Perceptron]:
    """Unit codes, and the decoder whose output, made unit, restores the embeddings."""
    (count, width), device = embeddings.shape, embeddings.device
    encoder = network((width, *config.encoder, dimensions), generator, batch_norm=True).to(device)
    decoder = network((dimensions, *config.decoder, width), generator).to(device)
    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], config.rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, config.last_rate, config.epochs)
    # Batch norm needs two rows, which even batches of `batch` or more always have.
    for _ in track(range(config.epochs if count > 1 else 0), "Training the autoencoder"):
        shuffled = embeddings[torch.randperm(count, generator=generator).to(device)]
        noise = config.noise * torch.randn(count, dimensions, generator=generator).to(device)
        batches = (rows.tensor_split(max(1, count // config.batch)) for rows in (shuffled, noise))
        for batch, offsets in zip(*batches, strict=True):
            restored = normalize(decoder(normalize(normalize(encoder(batch)) + offsets)))
            adam.zero_grad()
            mse_loss(restored, batch).backward()
            adam.step()
        schedule.step()
    with torch.no_grad():
        return normalize(encoder.eval()(embeddings)).cpu().numpy(), Perceptron.of(decoder)
