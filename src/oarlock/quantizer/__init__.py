"""Makes an int8 model from a float one and samples of its inputs."""
