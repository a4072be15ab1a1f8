"""LangSplat: mask embeddings, compressed by an autoencoder and learned by the Gaussians at three levels."""
