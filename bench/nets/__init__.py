"""Networks on sparse voxels (PTv3, SparseUNet, PointGroup), and their training."""
