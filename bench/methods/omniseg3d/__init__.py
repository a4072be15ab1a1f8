"""OmniSeg3D: one feature on each Gaussian, whose cosines fall with the distance in a hierarchy of patches."""
