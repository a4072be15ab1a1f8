"""Cameras, views, point clouds, Gaussians and their file formats."""
