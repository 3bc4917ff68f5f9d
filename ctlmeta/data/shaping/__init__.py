"""From long tables and further files to one row for each person."""
