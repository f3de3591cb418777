"""Reading and writing the files that hold pulse descriptor words."""
