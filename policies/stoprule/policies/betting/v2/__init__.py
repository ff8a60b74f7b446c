"""Version 2 of the evidence: version 1's bets, made to withstand untidy traffic, and claims about whole periods.

The terms and the numbered sections are those of docs/guarantee.md. Rewards are oriented, as in version 1.
"""
