from .flow.result import Velocity as Velocity
from .flow.run import velocity as velocity
from .maps.result import Rhythm as Rhythm
from .maps.run import rhythm as rhythm
from .traces.result import Measurement as Measurement
from .traces.run import measure as measure
