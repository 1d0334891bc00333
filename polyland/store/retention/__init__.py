"""Files that outlive the manifest which listed them."""
