"""How near an answer is, and how the experiment may end.

It draws up to 400 sets of plausible true means. For each set it imitates the rest of the experiment, from the evidence
as it stands. With more than 40 arms, the strongest 24 take part and a sample stands for the rest.

No decision rests on it. `make bench` measures how often its range holds.
"""
