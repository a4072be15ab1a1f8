"""GCept, and its point baselines PTv3 and SparseUNet."""
