"""Results as HTML and figures."""
