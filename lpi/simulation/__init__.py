"""The waveforms' formulas, and random pulses drawn from them."""
