"""From a list of kernel calls to a plan: their order in cache, their tasks and their memory."""
