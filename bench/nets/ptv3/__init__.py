"""Point Transformer V3 (Wu et al., 2024). Parameters are named as in Pointcept, so that its checkpoints load."""
