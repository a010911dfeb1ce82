"""Do nonlinear heads beat the best linear head on a frozen vision transformer?"""
