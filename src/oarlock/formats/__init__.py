"""Find a model's files and turn their bytes into a program."""
