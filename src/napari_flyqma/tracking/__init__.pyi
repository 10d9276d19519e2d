from .numbering import number_tracks as number_tracks
from .numbering import parent_rows as parent_rows
from .settings import TrackingSettings as TrackingSettings
from .tracker import DOUBTFUL as DOUBTFUL
from .tracker import Scales as Scales
from .tracker import Tracking as Tracking
from .tracker import track as track
