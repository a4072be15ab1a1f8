"""Every protocol, by name."""

from bench.protocols.protocol import Protocol
from bench.protocols.selection import LERF_3D, LERF_3D_VISIBLE

PROTOCOLS: dict[str, Protocol] = {protocol.name: protocol for protocol in (LERF_3D, LERF_3D_VISIBLE)}
