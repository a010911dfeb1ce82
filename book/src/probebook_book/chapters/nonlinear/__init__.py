"""What does a nonlinear probe's score mean? Five experiments on synthetic features."""
