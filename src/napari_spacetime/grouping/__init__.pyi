from .paper.representations import cell_features as cell_features
from .paper.representations import group_features as group_features
from .result import Grouping as Grouping
from .run import estimate as estimate
from .run import group as group
from .table.kinds import KINDS as KINDS
