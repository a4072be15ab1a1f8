"""TreeLift: masks lifted to the Gaussians and linked into a tree, with no training."""
