"""`muster usage`, without a cluster."""

import csv

import pytest
from click.testing import CliRunner

from muster.cli import main
from muster.cli.usage import as_csv
from muster.diagnosis.usage import summed
from muster_plugins.quota.usage.records import OTHERS, Entry, Payer, Record, entries_of, rows_of


@pytest.mark.parametrize("since", ["yesterday", "7", "-1d", "2999-01-01", "2026-13-01"])
def test_a_bad_time_is_named(since, tmp_path):
    result = CliRunner().invoke(main, ["usage", f"--since={since}", f"--kubeconfig={tmp_path / 'none'}"])
    assert (result.exit_code, "--since" in result.output) == (2, True)


def test_names_stay_text_in_a_spreadsheet():
    names = ["=1+1", " @cmd", "-2", "+2", 'a,"b"', "tab\tand\nline"]
    rows = list(
        csv.reader(as_csv([{"name": name, "resourceHours": {"=r": 1.5}} for name in names]).splitlines())
    )
    assert rows[0] == ["name", "'=r"]
    assert [row[0] for row in rows[1:6]] == ["'=1+1", "' @cmd", "'-2", "'+2", 'a,"b"']
    assert [row[1] for row in rows[1:]] == ["1.5"] * 6


def test_installs_add_up_and_a_day_that_is_stored_twice_counts_once():
    def record(scheduler, day, hours):
        return Record(
            scheduler=scheduler, days={day: (Entry("q", "ns", "lq", ("cpu",), {"ann": (hours * 3600,)}),)}
        )

    records = [record("a", "2027-01-01", 9), record("a", "2027-01-02", 1), record("a", "2027-01-02", 2)]
    found = summed([*records, record("b", "2027-01-02", 4)], "2027-01-02", "user")
    assert found == [{"name": "ann", "resourceHours": {"cpu": 6}}]
    assert summed(records, "2027-01-01", "user", "elsewhere") == []


def test_a_full_record_keeps_each_cluster_queues_total_to_the_last():
    rows = {Payer(f"q{n % 2}", f"namespace-{n}", "default", f"user-{n}"): {"cpu": n} for n in range(1, 101)}
    kept = rows_of(entries_of(rows, 1000))
    assert Payer("q0", OTHERS, OTHERS, OTHERS) in kept
    assert [sum(used["cpu"] for payer, used in kept.items() if payer[0] == q) for q in ("q0", "q1")] == [
        2550,
        2500,
    ]
