"""The constants of 3DGS (Kerbl et al., 2023) and 2DGS (Huang et al., 2024) rasterisation, shared by every back end."""

NEAR = 0.03
"""Gaussians nearer than this are not drawn. The unit is the capture's viewing distance."""
DILATION = 0.3
"""Added to each projected variance, in square pixels."""
FILTER_VARIANCE = 0.5
"""Of the low-pass filter that stands in for a disc too thin to see, in square pixels."""
FRUSTUM_MARGIN = 0.15
"""How far outside the image, as a share of its size, the projection is still linearised at the Gaussian itself."""
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.99
MIN_TRANSMITTANCE = 1e-4
"""A pixel stops before the Gaussian that would take it below this."""
