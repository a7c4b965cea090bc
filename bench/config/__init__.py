"""Parameters, spaces, study files and options."""
