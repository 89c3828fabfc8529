"""Oarlock as the OCR engine of other tools. Each module imports the tool that it serves."""
