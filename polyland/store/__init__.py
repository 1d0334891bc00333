"""The warehouse on disk: manifests, Parquet files and the views over them."""
