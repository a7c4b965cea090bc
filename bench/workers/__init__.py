"""Jobs, and the processes that run them: on this machine, or on a Ray cluster."""
