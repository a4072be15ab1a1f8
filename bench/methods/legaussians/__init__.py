"""LEGaussians."""
