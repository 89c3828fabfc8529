"""What the operating system says of this machine: its cores, and the limits on this process."""
