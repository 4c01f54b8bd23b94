"""KernelSVM and KernelSVMCV."""
