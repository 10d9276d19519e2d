from .masks import check_mask as check_mask
from .nuclei import Nuclei as Nuclei
from .nuclei import adopt_mask as adopt_mask
from .settings import SegmentationSettings as SegmentationSettings
from .splitting import split_nucleus as split_nucleus
from .stacks import segment as segment
from .stacks import segment_stack as segment_stack
