"""Can a label be read from a user's own features, and is a linear probe enough?"""
