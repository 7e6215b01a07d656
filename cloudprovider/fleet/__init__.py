"""The model that the features share, as frozen values. Nothing here does I/O."""
