from .axes import Axes as Axes
from .layers import result_of as result_of
from .source import read_source as read_source
