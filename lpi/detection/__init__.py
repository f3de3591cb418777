"""Finding pulses in a recording, and a pulse in its record. NumPy, for any length."""
