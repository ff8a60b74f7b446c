"""Where `auto` sends pulls, and in epochs of what length. It affects how soon the answer comes, never its truth.

Each epoch's shares and length follow from the earlier epochs. Pending pulls count, so a burst of requests is spread
out. The control, or the leader, gets the square root of the sum of the others' squared shares.

The proof holds for any allocation, so these constants may change at any time. Those of the evidence may change only in
a version that is not yet released. To tune one:

1. Change it by about a third, up and then down, and run `make bench ARGS="--only cells peers"`. Every method gets the
   same seeds, so the runs can be compared directly.
2. Keep a change only if the geometric mean of the pulls falls by more than its standard error, and no tie or "none"
   case gets clearly worse.
3. Confirm it with another `--seed`, and report the figures from that one. After a change to the evidence, run
   `make audit` too.
"""
