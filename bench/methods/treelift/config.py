"""TreeLift's settings."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from bench.config import Config, Preset


class LinkingConfig(Config):
    landmarks: PositiveInt = 4000
    """Masks are compared on a sample of about this many Gaussians. The seed draws it."""
    min_iou: float = Field(0.7, gt=0, le=1)
    """Sets of masks merge while they agree better than this."""
    rival_iou: float = Field(0.9, ge=0, le=1)
    """Sets that most of their views mask separately, as a mug and its body, merge only above this."""
    match_iou: float = Field(0.5, gt=0, le=1)
    """A mask that agrees better than this with a set is evidence for it too."""
    doubt: NonNegativeFloat = 0.05
    """This share of two sets' size is added to their union, so that agreeing on a sliver links nothing."""


class NamingConfig(Config):
    by_area: bool = True
    """A mask's embedding counts by the mask's area."""
    shrinkage: NonNegativeFloat = 1.0
    """So many masks of the usual size and the scene's mean embedding join each node's, against lucky glimpses."""
    centring: float = Field(0.85, ge=0, le=1)
    """This share of the scene's mean embedding is taken from each node's, so that no text attracts everything."""
    support: NonNegativeFloat = 0.8
    """What a node loses, in spreads, if the views that see it have no mask of it."""
    min_score: NonNegativeFloat = 2.0
    """A text whose best node scores less, in spreads, selects nothing; 0 always selects."""
    instances: bool = True
    """A text also selects the nodes that look like its best one and score nearly as well."""
    part_nouns: bool = True
    """An English text that names a part, such as "mug handle", chooses among the parts of its best whole."""


class TreeLiftConfig(Config):
    rays: NonNegativeInt = 20_000
    """Most rays to trace in a view, on a grid; 0 traces every pixel."""
    min_vote: float = Field(0.4, gt=0, lt=1)
    """A Gaussian belongs to a node if more than this share of its weight lies in the node's masks."""
    smoothing: NonNegativeInt = 4
    """Rounds in which votes spread to neighbouring Gaussians."""
    trust_levels: bool = True
    """Of nested nodes, the whole is the one whose masks were most often wholes. Otherwise it is the best supported."""
    linking: LinkingConfig = LinkingConfig()
    naming: NamingConfig = NamingConfig()


PRESETS: dict[Preset, TreeLiftConfig] = {"default": TreeLiftConfig(), "paper": TreeLiftConfig()}
