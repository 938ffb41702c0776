from .model.model import Model as Model
from .paper.run import group_features as group_features
from .result import Grouping as Grouping
from .run import estimate as estimate
from .run import group as group
from .table.regions import KINDS as KINDS
