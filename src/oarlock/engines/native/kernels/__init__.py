"""The kernels. Each file holds a generator and the function that launches it."""
