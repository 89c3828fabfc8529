"""The kernels. A file holds a record of arguments, a generator, and a function that launches it."""
