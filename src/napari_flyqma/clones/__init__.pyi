from .measures import measure_clones as measure_clones
from .measures import measure_coverage as measure_coverage
from .measures import outline_clones as outline_clones
from .patches import find_clones as find_clones
from .patches import read_genotypes as read_genotypes
from .tissue import Tissue as Tissue
from .tissue import tessellate as tessellate
