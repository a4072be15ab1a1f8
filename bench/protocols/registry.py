"""Every protocol, by name."""

from bench.protocols.absent import LERF_3D_ABSENT
from bench.protocols.instances import INSTANCES
from bench.protocols.opengaussian import OPENGAUSSIAN
from bench.protocols.protocol import Protocol
from bench.protocols.relevancy import LERF_2D
from bench.protocols.selection import SELECTION
from bench.protocols.semantic import SEMANTIC

_ALL: tuple[Protocol, ...] = (*SELECTION, LERF_3D_ABSENT, LERF_2D, *SEMANTIC, *INSTANCES, *OPENGAUSSIAN)

PROTOCOLS = {protocol.name: protocol for protocol in _ALL}
