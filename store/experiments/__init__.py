"""Experiments: who is served what, and what came of it.

`design` says what an experiment is and `registry` starts and stops one. `entries` keeps who took part,
`outcomes` reads what they did, `checks` asks if the arms were counted alike, and `statistics` compares them.
`report` gathers the `results` and their `wording`.
"""
