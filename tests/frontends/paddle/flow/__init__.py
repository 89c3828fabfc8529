"""Control flow, ragged tensors and recurrent nets, on programs written out by hand."""
