"""Cases for tools/record_families.py, and PaddleX as their oracle."""
