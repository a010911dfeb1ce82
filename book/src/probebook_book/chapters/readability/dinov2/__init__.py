"""The readability question, asked of each block of a pretrained backbone."""
