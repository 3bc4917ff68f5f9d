"""Context modalities, for CTL and networks alike."""
