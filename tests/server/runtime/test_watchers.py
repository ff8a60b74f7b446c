"""Streams of results."""

from itertools import islice

from stoprule.wire.codecs.result_codec import result_from_proto
from tests.server.driving import Driver, create, refusal


def hear(stream, prefix, count):
    """The next announcements of this test's experiments."""
    return list(islice((heard for heard in stream if heard.name.startswith(prefix)), count))


def test_watching_one_experiment_ends_with_its_result(server, name):
    experiment = create(server, name)
    early = experiment.call("Watch")
    create(server, f"{name}-other").finish()
    result = experiment.finish()
    [heard] = early
    assert (heard.name, heard.uid, result_from_proto(heard.result)) == (name, experiment.uid, result)
    assert list(experiment.call("Watch")) == [heard]
    assert list(experiment.call("Watch", resume_token=heard.resume_token)) == []


def test_watching_all_resumes_with_no_gap_and_no_repeat(server, name):
    everything = Driver(server, "")
    last, missed, first = (create(server, f"{name}-{place}") for place in range(3))
    stream = everything.call("Watch")
    first.finish()
    [heard] = hear(stream, name, 1)
    stream.cancel()
    missed.finish()
    stream = everything.call("Watch", resume_token=heard.resume_token)
    names = [heard.name, hear(stream, name, 1)[0].name]
    last.finish()
    assert [*names, hear(stream, name, 1)[0].name] == [first.name, missed.name, last.name]
    stream.cancel()


def test_a_new_watcher_hears_a_long_history_in_order(server, name):
    names = [f"{name}-{place}" for place in range(60)]
    for each in names:
        experiment = create(server, each, max_pulls=1)
        experiment.report(experiment.next().id, 1)
    stream = Driver(server, "").call("Watch")
    assert [heard.name for heard in hear(stream, name, 60)] == names
    stream.cancel()


def test_deleting_an_experiment_ends_its_watchers(server, name):
    experiment = create(server, name)
    stream = experiment.call("Watch")
    experiment.status()
    experiment.delete()
    refusal("NOT_FOUND", next, stream)
