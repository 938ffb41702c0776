from .core.clip import Clip as Clip
from .energy import CHANNELS as CHANNELS
from .energy import Energy as Energy
from .energy import oriented_energy as oriented_energy
from .errors import Cancelled as Cancelled
from .errors import SpacetimeError as SpacetimeError
from .grouping import Grouping as Grouping
from .grouping import group as group
