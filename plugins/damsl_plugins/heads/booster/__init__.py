"""The booster: a small trained network, equivariant in images, classes and score sources.

`sources` measures each source, `trust` weighs the sources, `graph` turns soft labels into fresh
evidence, `rounds` refines the answer with it, and `head` joins them.
"""
