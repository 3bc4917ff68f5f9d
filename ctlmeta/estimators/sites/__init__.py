"""Several sites' models as one."""
