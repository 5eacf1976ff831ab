"""How this folder's kernels are compiled.

None of these may allocate. Without reference counts, passing a tuple of arrays to a small function is cheap.
A `part` is never called from Python, and skips the wrapper, which is slow to build.
"""

from entrosweep.core.jit import kernel

_WHOLE = {"_nrt": False, "no_cfunc_wrapper": True}
_PART = {**_WHOLE, "no_cpython_wrapper": True}
_REORDERED = {"contract", "reassoc", "nnan", "nsz"}

fused = kernel(fastmath={"contract"}, **_WHOLE)
fused_part = kernel(fastmath={"contract"}, **_PART)
vectorised = kernel(fastmath=_REORDERED, **_WHOLE)
"""For loops over dense rows. These must not look for NaN."""
vectorised_part = kernel(fastmath=_REORDERED, **_PART)
