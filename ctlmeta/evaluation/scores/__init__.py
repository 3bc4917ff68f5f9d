"""From held-out predictions to scores and verdicts."""
