"""The kinds of modulation, and random trains drawn from them."""
