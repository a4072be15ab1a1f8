"""Layouts on disk, read as captures and their truth."""
