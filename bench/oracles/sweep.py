"""Thresholds chosen on the test labels."""

from bench.protocols.protocol import Protocol

SWEEPS: tuple[Protocol, ...] = ()
