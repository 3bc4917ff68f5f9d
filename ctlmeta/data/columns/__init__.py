"""From a table's columns to standardised arrays."""
