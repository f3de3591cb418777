"""From a pulse and its class to its numbers."""
