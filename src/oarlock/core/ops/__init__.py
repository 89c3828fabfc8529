"""The core ops, by family. Each has an operand check, a shape rule and a NumPy reference."""
