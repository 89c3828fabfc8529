"""What every layer of the engine shares: the machine, sizes, views and memory."""
