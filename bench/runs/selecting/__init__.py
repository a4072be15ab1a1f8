"""Selecting objects in a user's own capture, which needs no dataset and no labels."""

DEFAULT_METHOD = "treelift"
