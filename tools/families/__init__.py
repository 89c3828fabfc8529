"""Cases for tools/families/record.py, and PaddleX as their oracle."""
