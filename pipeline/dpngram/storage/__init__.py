"""The Zarr store, paths, job status and output files."""

from importlib.util import find_spec

if find_spec("cupy"):  # Zarr imports it, which raises if its cache directory cannot be created
    from dpngram_kernels.cuda.device import configure_kernel_cache

    configure_kernel_cache()
