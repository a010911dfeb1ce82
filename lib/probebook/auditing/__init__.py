"""Can a label be read from a user's own features, and is a straight line enough?"""
