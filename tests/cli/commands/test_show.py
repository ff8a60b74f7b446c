import re

from stoprule.client import BeatsControl, BestArm, Binary, Bounded

NAMES = ["<script>", "=1+1", 'a"b', "é", "two\nlines", "[bold]x[/red]", "\x1b[2Jgone", ":smile:", "a\x9bb\u202e"]


def test_a_status_gives_the_question_progress_arms_health_and_certificate(cli, client, name):
    experiment = client.create(name, ["old", "new"], BeatsControl("old", tolerance=0.005), Binary(), on_mismatch="warn")
    even = {"old": 1, "new": 1}
    for day in range(2):
        experiment.report_aggregate(str(day), weights=even, sums={"old": (1000, 100), "new": (1000, 120)})
    shown = cli(f"show {name}").stdout
    assert "Is any arm's mean above that of 'old'?" in shown
    assert re.search(r"4,000 pulls so far, \d+% of the evidence needed, probably [\d,]+ to [\d,]+ more to come", shown)
    assert re.search(r"new +2,000 +50.0% +12.0% \([\d.]+ to [\d.]+\) +\+2.0 \(-[\d.]+ to \+[\d.]+\)", shown)
    assert "4,000 with a reward, 0 expired, 0 with no reward yet" in shown
    assert "no mismatch" in shown

    experiment.report_aggregate("skewed", weights=even, sums={"old": (7000, 700), "new": (9000, 1170)})
    shown = cli(f"show {name}").stdout
    for words in ("Result: arm 'new'", "new (certified)", "MISMATCH", "Critical: Sample-ratio", "- Every reward is 0"):
        assert words in shown
    assert "The mean of 'new' is at or below that of 'old'." in shown


def test_it_leads_with_the_expected_lift_and_keeps_a_holdouts_figures(cli, client, name):
    metric = "--metric refund=binary,no-worse-by=0.1,minimize"
    cli(f"create {name} --arms old,new,bold --control old --reward-name purchase {metric}")
    experiment, same = client.experiment(name), dict.fromkeys(["old", "new", "bold"], (5_000, 500))
    refunds, weights = {"refund": same | {"bold": (5_000, 3_000)}}, dict.fromkeys(same, 1)
    experiment.report_aggregate("day", weights=weights, sums=same | {"new": (5_000, 700)}, metrics=refunds)
    shown = cli(f"show {name}").stdout
    assert "\nExpect a lift of about +3.8 points over 'old' on 'purchase', with 'refund' within its guardrail." in shown
    assert re.search(r"purchase: the lift must be above 0 points.\s+Arm .* Mean +Expected lift +Lift", shown)

    cli(f"rollout {name} new --holdout 0.5")
    batch = experiment.next_batch(200)
    experiment.report_batch(batch.ids, [0] * 200, metric="refund")
    experiment.report_batch(batch.ids, [arm == "new" for arm in batch.arms])
    assert "'bold' is rolled out to everyone." in cli(f"rollout {name} bold --force").stdout
    assert re.search(r"'new' against the holdout that began on .* has ended:[^']* \+100", cli(f"show {name}").stdout)


def test_thousands_of_arms_fit_on_a_screen_with_the_control_and_the_best(cli, client, name):
    arms = [f"arm{number}" for number in range(5000)]
    experiment = client.create(name, arms, BeatsControl("arm4000", tolerance=0.1, minimize=True), Bounded(0, 10))
    sums = {arm: (1, 1, 1) if arm == "arm4999" else (1, 5, 25) for arm in arms}
    experiment.report_aggregate("day", weights=dict.fromkeys(arms, 1), sums=sums)
    shown = cli(f"show {name}").stdout
    experiment.delete()
    assert len(shown.splitlines()) < 40
    assert re.findall(r"^ +(arm\d+)", shown, re.MULTILINE)[:2] == ["arm4000", "arm4999"]
    assert "4,980 more arms" in shown


def test_all_shows_every_arm(cli, client, name):
    client.create(name, [f"arm{number}" for number in range(30)], BestArm(0.1), Binary())
    assert len(re.findall(r"arm\d+", cli(f"show {name} --all").stdout)) == 30


def test_names_stay_text(cli, client, name, tmp_path):
    name, file = f"[red]{name}[/blue]", tmp_path / "export.json"
    experiment = client.create(name, NAMES, BestArm(0.1), Binary(), labels={"id": name, NAMES[4]: NAMES[6]}, seed=1)
    pulls = cli("next --count 200", name).stdout
    assert len(pulls.splitlines()) == 200
    fates = experiment.report_batch([int(line.split()[0]) for line in pulls.splitlines()], [0] * 200)
    assert set(fates) == {"accepted"}
    while (batch := experiment.next_batch(200)).result is None:
        experiment.report_batch(batch.ids, [arm == NAMES[6] for arm in batch.arms])
    file.write_text(cli("export", name).stdout)
    shown, listed = cli("show", name).stdout, cli("list --label", f"id={name}").stdout
    others = [cli(*line).output for line in [("watch", name), ("next", name), ("verify", file), ("show --json", name)]]
    for text in (pulls, shown, listed, file.read_text(), *others, cli.error("retire", name, "\x1b[2J\nx")):
        assert re.sub(r"[\n\t]", "", text).isprintable()
    assert name in listed
    assert all(repr(arm)[1:-1] in shown for arm in NAMES)
    assert [arm["arm"] for arm in cli.json("show", name)["arms"]] == NAMES


def test_names_that_read_from_right_to_left_are_isolated_but_not_in_a_command(cli, client, name):
    arms = ["ישן", "גרסה 2"]
    experiment = client.create(name, arms, BeatsControl(arms[0], tolerance=0.01), Binary(), steady=True)
    sums = dict(zip(arms, [(5_000, 500), (5_000, 900)], strict=True))
    experiment.report_aggregate("all", weights=dict.fromkeys(arms, 1), sums=sums)
    shown, command = cli(f"show {name}").stdout, f"stoprule rollout {name} 'גרסה 2' --holdout 0.1"
    assert "Ship \u2068'גרסה 2'\u2069." in shown
    assert command in shown
    for text in (shown.replace(command, ""), repr(experiment.status()), experiment.status()._repr_html_()):
        assert "ישן" in text
        assert not re.search("[א-ת]", re.sub("\u2068.*?\u2069", "", text))
