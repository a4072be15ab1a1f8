"""Predictions on disk: the benchmarks' submission formats, and what other programs write."""
