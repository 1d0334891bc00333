"""View models, number formats, figures and the HTML report."""
