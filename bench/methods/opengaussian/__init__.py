"""OpenGaussian (Wu et al., arXiv 2406.02058), reimplemented."""
