"""The GEMM behind matmul and every dense, grouped and transposed convolution.

It computes left [M, K] times right [K, N], which the code calls rows, terms and columns. The right
operand is packed into panels of columns. A microkernel computes one tile of rows by one panel, and
one driver loops any microkernel over the whole GEMM and applies the epilogue.

Convolutions are implicit GEMMs, with no im2col: a row is an output pixel, and K is a series of
runs. A run is contiguous in the left operand, usually the channels under one filter tap.
"""
