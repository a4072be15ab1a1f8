"""LEGaussians: dense language and DINO features, quantised, and learned by the Gaussians with an uncertainty."""
