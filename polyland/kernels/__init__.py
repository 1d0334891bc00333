"""numba kernels. They read and fill arrays that the caller owns, and do no I/O."""
