"""How a job's models work together on one page."""
