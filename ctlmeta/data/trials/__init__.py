"""The groups, pre inputs and post measures of a zero-shot study."""
