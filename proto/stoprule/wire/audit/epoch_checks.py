"""Reading an epoch from a record that nobody vouches for."""

import numpy as np

from stoprule.policies.core.arrays import Bools
from stoprule.policies.core.epochs import Epoch, Tally
from stoprule.policies.core.tracks import MAIN
from stoprule.policies.design.design import Design
from stoprule.policies.design.sums import MOST_UNITS, mean_fits, squares_fit, sum_fits
from stoprule.policies.policy import Policy
from stoprule.v1 import record_pb2
from stoprule.wire.audit.detail_checks import check_detail
from stoprule.wire.audit.segment_checks import check_segments
from stoprule.wire.codecs.record_codec import epoch_from_proto

PRECISION = 1e-9
"""The relative difference that is put down to rounding, which differs between machines."""
_LAST_DIGITS = 1e-14


def checked_epoch(message: record_pb2.Epoch, policy: Policy) -> Epoch:
    """Raises ValueError if no run of the policy's design could have given these numbers."""
    design = policy.design
    epoch = epoch_from_proto(message, len(design.arms), segments=len(design.segmentation), tapes=policy.reads_tapes)
    if len(set(message.arm_indexes)) < len(message.arm_indexes):
        raise ValueError("it lists an arm twice")
    if message.tape_rewards and not policy.reads_tapes:
        raise ValueError(f"it has a tape, and the policy {policy.name!r} reads none")
    with np.errstate(all="ignore"):  # NaN and infinity fail each rule, and need no warning too.
        _check_pulls(design, epoch)
        _check_rewards(design, epoch.tally)
        _check_metrics(design, epoch)
        check_segments(design, epoch)
        for track in (MAIN, *epoch.tracks):
            check_detail(epoch.of(track))
    _check_tape(design, epoch)
    return epoch


def _check_metrics(design: Design, epoch: Epoch) -> None:
    if unknown := {track.metric for track in epoch.tracks if track.metric is not None} - design.metrics.keys():
        raise ValueError(f"it has the metric {min(unknown)!r}, which the settings do not")
    for track, own in design.guardrails.items():
        if track != MAIN and track not in epoch.tracks:
            lacking = "a segment" if track.segment else f"the metric {track.metric!r}"
            raise ValueError(f"it lacks {lacking}, which has a guardrail")
        part = epoch.of(track)
        _check_pulls(own, part)
        _check_rewards(own, part.tally)
        if "discard" not in (design.missing, own.missing) and not track.segment:
            same = part.tally.count + part.missing == epoch.tally.count + epoch.missing
            _require(design, same, "{} has another number of pulls on a metric than on the main reward")


def _check_pulls(design: Design, epoch: Epoch) -> None:
    shares, count, missing = epoch.shares, epoch.tally.count, epoch.missing
    _require(design, (shares >= 0) & (shares <= 1 + PRECISION), "the share of {} is not between 0 and 1")
    lost_an_arm = design.period and 0 < shares.sum() < 1 and not shares.all()
    if abs(shares.sum() - 1) > PRECISION and not lost_an_arm:
        raise ValueError(f"its shares add up to {shares.sum():.12g}, not to 1")
    for numbers in (count, missing):
        _require(design, (numbers >= 0) & (numbers <= MOST_UNITS), "a count of {} is negative or too large")
    _require(design, (shares > 0) | (count + missing == 0), "{} has pulls but no share")
    if design.missing not in (None, "worst") or not design.reward.is_bounded:
        _require(design, missing == 0, "{} has pulls that count as the worst value, which these settings never give")


def _check_rewards(design: Design, tally: Tally) -> None:
    reward, count, mean, squares = design.reward, tally.count, tally.mean, tally.squares
    low, high = reward.low, reward.high
    slack = PRECISION * (high - low) + _LAST_DIGITS * max(abs(low), abs(high))
    possible = mean_fits(reward, count, mean, slack) & sum_fits(reward, count * mean, np.multiply(slack, count))
    _require(design, possible, "no such rewards have the count and mean of {}")
    # What that slack in the mean makes of the squares. Rounding never takes them below 0.
    slacks = np.where(count > 1, count * slack * (high - low + slack), 0)
    possible = (squares >= 0) & squares_fit(reward, count, mean, squares, below=slacks, above=slacks)
    _require(design, possible, "no such rewards have the count, mean and squares of {}")


def _check_tape(design: Design, epoch: Epoch) -> None:
    if epoch.pulled is None or epoch.rewards is None:
        return
    for reward in np.unique(epoch.rewards).tolist():
        if not design.reward.admits(reward):
            raise ValueError(f"its tape has the reward {reward!r}, which the reward model does not admit")
    summed = Tally.of(len(design.arms), epoch.pulled, epoch.rewards)
    for name, column in vars(summed).items():
        agrees = np.isclose(column, getattr(epoch.tally, name), rtol=PRECISION, atol=0)
        _require(design, agrees, f"its tape and its sums differ on the {name} of {{}}")


def _require(design: Design, holds: Bools, problem: str) -> None:
    if not holds.all():
        raise ValueError(problem.format(f"arm {design.arms[int(np.argmin(holds))]!r}"))
