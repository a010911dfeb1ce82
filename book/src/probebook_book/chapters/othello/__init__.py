"""A small GPT-2 that learns Othello from the moves alone, and the board inside it."""
