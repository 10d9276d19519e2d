"""What a reporter's channel reads besides the reporter: estimating it, and taking it away.

A pixel is min(ceiling, background + reporter + leaks of the markers and the stain), plus noise. `measurement`
undoes the ceiling. Here `background` reads the space around nuclei, `leaks` fits the coefficients, `pixels`
holds the fits that need no cells, `unmixing` subtracts them and says what is left unknown, and `correction`
does all that for a study.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
