"""The protocols that a run can use: those that `bench score` has, and those that choose with the truth in hand."""

from bench.oracles.sweep import SWEEPS
from bench.protocols.registry import PROTOCOLS

RUN_PROTOCOLS = PROTOCOLS | {protocol.name: protocol for protocol in SWEEPS}
