"""Rasterising, fitting and blend weights of 3D and 2D Gaussians."""
