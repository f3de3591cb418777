"""Fitting a description to a pulse train: the check on what the network proposes.

`description` is the way in. It alternates between three questions: which clock the arrival times
lie on (`pri`), which pulses belong (`strays`), and which pattern RF and PW follow (`values`).
`changes` finds that no one description fits a train, and `segments` splits it.

Inside, each parameter is in units of its typical value, and likelihoods are logarithms, in nats.
"""
