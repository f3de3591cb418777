"""The image features of the LPI paper, and of the methods that it compares with."""
