"""Experiments: who is served what, and what came of it.

`design` says what an experiment is and `registry` starts and stops one. `entries` keeps who took part,
`outcomes` reads what they did, `statistics` compares the arms, and `report` puts that in words.
"""
