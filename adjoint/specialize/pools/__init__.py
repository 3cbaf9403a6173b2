"""Pools: an object that cannot stay virtual becomes a row, and each of its fields a column or a few.

    for body in bodies:                 row = load words, start + k;  body = load item, row
        body.x += body.v                store x, body, (load x, body) + (load v, body)

The result is ordinary loads and stores, so no transform, pass or back end knows of pools.
"""
