"""How this folder's kernels are compiled. Those that Python never calls skip the slow-to-build wrapper."""

from entrosweep.core.jit import kernel

_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_REORDERED = {"contract", "reassoc", "nnan", "nsz"}

fused = kernel(fastmath={"contract"}, no_cfunc_wrapper=True)
fused_part = kernel(fastmath={"contract"}, **_INNER)
vectorised = kernel(fastmath=_REORDERED, no_cfunc_wrapper=True)
"""For loops over dense rows. These must not look for NaN."""
vectorised_part = kernel(fastmath=_REORDERED, **_INNER)
