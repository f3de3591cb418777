"""What a recogniser is: its outputs, decisions, calibration and storage. It knows no radar."""
