"""Any command as a method. It runs in its own environment and exchanges files."""
