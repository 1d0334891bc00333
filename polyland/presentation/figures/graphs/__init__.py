"""The view models of the graphs. ``graph_renderer`` draws them for ``plot``, and ``html/graph.js`` on the page."""
