"""Garfield."""
