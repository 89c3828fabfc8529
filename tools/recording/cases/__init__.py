"""One table of cases for each family of ops. See recording.table for how to write one."""
