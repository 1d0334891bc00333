"""Every query, one relation or step to a file."""
