"""scikit-learn estimators over the core, and their model files."""
