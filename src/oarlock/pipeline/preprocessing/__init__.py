"""From an image to a model's input. `config` reads which steps a model wants."""
