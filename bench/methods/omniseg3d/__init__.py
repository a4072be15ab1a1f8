"""OmniSeg3D."""
