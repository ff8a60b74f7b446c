#!/bin/sh
# The pipeline's step: it succeeds only if the canary is certified. Usage: gate.sh [EXPERIMENT]

stoprule watch "${1:-canary}" --timeout 35m
code=$?

case $code in
    0) echo "PROMOTE: the canary meets the bar." ;;
    3) echo "ROLL BACK: the canary is slower, or fails more often." ;;
    4 | 5) echo "ROLL BACK: the experiment ended with no answer." ;;
    *) echo "HOLD: there is no result to act on." ;;
esac
exit $code
