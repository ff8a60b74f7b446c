"""What the rest of the store relies on, of SQLite and of PostgreSQL alike."""

from contextlib import closing

import pytest

from stoprule.server.store.addresses import open_database
from stoprule.server.store.database import Upsert

COLUMNS = ("experiment", "id", "word", "data", "size")
THINGS = Upsert("things", COLUMNS[:2], COLUMNS[2:3], COLUMNS[3:])
AWKWARD = [
    (1, -(2**63), "", b"", -1e100),
    (1, 2**63 - 1, "None", b"\0\xff'\\", 5e-324),
    (1, 0, "NULL", None, 0.1 + 0.2),
    (2, 0, 'é"{a,b}\\ ?%s $1\n', bytes(range(256)), None),
    (2, 7, None, b"None", 3),
]


@pytest.fixture
def database(db):
    with closing(open_database(db)) as database:
        database.begin()
        database.run(
            "CREATE TABLE things (experiment BIGINT, id BIGINT, word TEXT, data {bytes}, size DOUBLE PRECISION,"
            " PRIMARY KEY (experiment, id)) {clustered}".format(**database.dialect)
        )
        database.commit()
        database.begin()
        yield database


def things(database):
    return set(database.run(f"SELECT * FROM things {database.lock_row}"))


def test_every_way_of_writing_keeps_every_value_exactly(database):
    one = "INSERT INTO things VALUES (?, ?, ?, ?, ?)"
    for write in (
        lambda rows: [database.run(one, *row) for row in rows],
        lambda rows: database.run_many(one, iter(rows)),
        lambda rows: database.insert("things", COLUMNS, iter(rows)),
        lambda rows: database.put(THINGS, rows),
    ):
        for rows in (AWKWARD, AWKWARD[3:4], [(1, 1, None, None, None), (1, 2, None, None, None)], []):
            write(rows)
            assert things(database) == set(rows)
            database.run("DELETE FROM things")


def test_an_update_changes_only_the_rows_that_it_names(database):
    bystander = (3, 0, "stays", b"", 1.0)
    for rows in (AWKWARD, AWKWARD[3:4], []):
        database.insert("things", COLUMNS, [bystander, *((*row[:2], "old", b"old", 9.0) for row in rows)])
        database.update("things", COLUMNS[2:], COLUMNS[:2], ((*row[2:], *row[:2]) for row in rows))
        assert things(database) == {bystander, *rows}
        database.run("DELETE FROM things")


def test_one_of_matches_any_listed_value(database):
    def matching(column, values):
        return set(database.run(f"SELECT * FROM things WHERE {column} {database.one_of}", database.listed(values)))

    database.insert("things", COLUMNS, AWKWARD)
    assert matching("id", [2**63 - 1, 7, 7, 8]) == {AWKWARD[1], AWKWARD[4]}
    assert matching("word", [row[2] for row in AWKWARD[1:4]]) == set(AWKWARD[1:4])
    assert matching("id", []) == matching("word", []) == set()


def test_find_gives_each_of_one_experiments_rows_once(database):
    database.insert("things", COLUMNS, AWKWARD)
    assert sorted(database.find("things", COLUMNS, 2, "id", [7, 0, 7, 2**63 - 1])) == AWKWARD[3:]
    assert database.find("things", ["id"], 1, "word", ["None", AWKWARD[3][2]]) == [(2**63 - 1,)]
    assert database.find("things", COLUMNS, 1, "id", []) == []


def test_what_was_put_is_seen_by_every_read_and_the_latest_stands(database):
    database.put(THINGS, [(*row[:3], b"old", 9.0) for row in AWKWARD])
    assert database.find("things", ["data"], 2, "id", [7]) == [(b"old",)]
    for rows in ([(*row[:3], b"later", 8.0) for row in AWKWARD], AWKWARD):
        database.put(THINGS, rows)
    assert database.find_pairs("things", COLUMNS, "word", [(1, "None"), (2, "None")]) == [AWKWARD[1]]
    database.put(THINGS, [(3, 0, "last", None, None)])
    database.commit()
    assert things(database) == {*AWKWARD, (3, 0, "last", None, None)}


@pytest.mark.parametrize("words", [["None", "NULL", "null", " a,b{} ", "é", "007", "7"], [AWKWARD[3][2], "\x01"]])
def test_numbers_are_found_by_their_texts(database, words):
    numbers = {word: 2**62 + place for place, word in enumerate(words)}
    database.insert_numbers("things", "id", 1, "word", numbers)
    assert database.find_numbers("things", "id", 2, "word", words) == ("", "")
    asked = ["absent", *reversed(words), words[0]]
    places, found = (map(int, each.split(",")) for each in database.find_numbers("things", "id", 1, "word", asked))
    assert dict(zip(places, found, strict=True)) == {at: numbers[word] for at, word in enumerate(asked) if at}


def test_only_what_was_committed_is_there_after_a_rollback_or_a_close(database, db):
    database.insert("things", COLUMNS, AWKWARD[:2])
    database.commit()
    database.begin()
    database.insert("things", COLUMNS, AWKWARD[2:])
    with pytest.raises(Exception, match=r"(?i)unique") as caught:
        database.insert("things", COLUMNS, AWKWARD)
    assert not isinstance(caught.value, database.failures), "the statement was at fault, and not the store"
    database.rollback()
    database.rollback()
    database.begin()
    assert things(database) == set(AWKWARD[:2])
    database.run("DELETE FROM things")
    database.close()
    with closing(open_database(db)) as again:
        assert things(again) == set(AWKWARD[:2])


def test_changes_count_writes_and_not_reads(database):
    before = database.changes
    things(database)
    database.run("DELETE FROM things")
    assert database.changes == before
    database.insert("things", COLUMNS, AWKWARD)
    assert database.changes == before + len(AWKWARD)


def test_a_key_is_never_given_twice(database):
    database.run("CREATE TABLE keyed (id {key}, word TEXT)".format(**database.dialect))
    [(first,)] = database.run("INSERT INTO keyed (word) VALUES ('a') RETURNING id")
    database.run("DELETE FROM keyed")
    assert database.run("INSERT INTO keyed (word) VALUES ('a') RETURNING id") > [(first,)]
