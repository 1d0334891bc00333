"""The graph of networks, the basins, the LON and the metrics."""
