"""What git prints, to the byte."""
