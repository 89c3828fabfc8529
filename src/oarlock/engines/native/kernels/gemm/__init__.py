"""The matrix product behind matmul and every dense, grouped and transposed convolution.

A microkernel multiplies one tile. One driver takes any microkernel over the whole product.
"""
