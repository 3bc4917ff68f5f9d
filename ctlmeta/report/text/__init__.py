"""Results as sentences and tables, the same in the terminal, in a notebook and on the page."""
