"""Settings of the oracle priors."""

from pydantic import Field, NonNegativeInt

from bench.config import Config


class OracleConfig(Config):
    over_segmentation: float = Field(0.0, ge=0, le=1)
    """The chance that a true mask is cut in two, drawn anew for each view and level."""
    under_segmentation: float = Field(0.0, ge=0, le=1)
    """The chance that it is merged with a sibling that it touches."""
    seed: NonNegativeInt = 0
    """Draws the faults, apart from the run's seed."""
