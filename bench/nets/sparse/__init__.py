"""Sparse convolution on any device, with weights laid out as in spconv."""
