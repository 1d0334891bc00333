"""The reader of decision processes that are given as dense or sparse arrays."""
