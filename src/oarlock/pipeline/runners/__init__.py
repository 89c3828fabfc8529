"""Plan a job, and run it on this machine or on a cluster."""
