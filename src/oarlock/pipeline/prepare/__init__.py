"""From a picture to a model's input. `config` reads which steps a model wants."""
