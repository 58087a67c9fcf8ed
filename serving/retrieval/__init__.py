"""The first stage: from the catalogue to the candidates that are ranked.

A `search` merges the `sources` into `candidates`, under the request's `conditions`. The sources read a model's
`inventory`, which has the `newcomers` since its training, and the `charts` of fresh and `trending` videos.
"""
