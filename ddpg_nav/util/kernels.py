"""Lets a stage run its inner loops compiled in a simulator, and in NumPy on a robot."""

from collections.abc import Callable

Kernel = Callable[..., None]


class Kernels(dict[Kernel, Kernel]):
    """The compiled inner loops, by their plain versions. A loop that is missing runs plain."""

    def __missing__(self, plain: Kernel) -> Kernel:
        return plain


NUMPY_KERNELS = Kernels()
