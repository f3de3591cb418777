"""The trainer and the saved-model format. Nothing here knows about radar."""
