"""Generated scenes of toys on a floor, ray traced, with exact truth for every pixel and point."""
