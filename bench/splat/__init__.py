"""Rasterising, fitting and blend weights of 3D Gaussians."""
