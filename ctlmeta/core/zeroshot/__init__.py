"""Zero-shot."""
