"""Results as files that grow while a job runs, and from which a killed job can go on."""
