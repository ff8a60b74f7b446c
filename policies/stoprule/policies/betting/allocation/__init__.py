"""Where `auto` sends pulls, and in epochs of what length. It affects how soon the answer comes, never its truth.

docs/guarantee.md describes it under "Allocation", and docs/benchmarks.md says how to tune its constants.
"""
