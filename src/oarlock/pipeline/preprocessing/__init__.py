"""From an image to a model's input. `configuration` reads which steps a model wants."""
