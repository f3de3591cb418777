"""Holds each class that the network proposes against the samples.

A family's search (`sweeps`, `keying`, `hopping`, `formula_codes`) finds a `Shape`. `propagation`
passes it through echoes and an envelope, `residual` says what it leaves over, `choice` weighs the
fits against the network's proposals, and `measurements` reads the numbers off the winner.

Times are in samples, with sample n at the time n + ½, and frequencies in cycles per sample.
"""
