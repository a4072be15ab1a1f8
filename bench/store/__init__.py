"""The stage cache, atomic writes and stage costs."""
