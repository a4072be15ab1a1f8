"""InstanceGaussian (Li et al., arXiv 2411.19235), reimplemented on frozen Gaussians."""
