"""What is done only because it is faster on a CPU. docs/speed.md says what each gains."""
