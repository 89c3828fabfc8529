"""Post-training int8 quantization of a core graph, from samples of its inputs."""
