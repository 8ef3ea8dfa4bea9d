from mscgl.models.gnn.architecture import Architecture
from mscgl.search.nas.journal import Journal, SearchId, TrialRecord
from mscgl.search.options import parse_cell
from mscgl.search.ranking import goes_on, rewards

SEARCH = SearchId(task="task", fingerprint="f", generation=1)
ARCHITECTURE = Architecture(cells={"x": (parse_cell("gcn/sum/relu"),)})


def trial(number, status, *standings):
    return TrialRecord(
        search=SEARCH, number=number, architecture=ARCHITECTURE, status=status, standings=standings
    )


def test_only_the_best_share_at_a_rung_goes_on():
    others = [[50, 99], [60], [70, 71]]
    assert goes_on([10], [], keep=0.25)
    assert goes_on([75], others, keep=0.25)
    assert not goes_on([65], others, keep=0.25)
    assert goes_on([65], others, keep=0.5)
    assert not goes_on([75, 80], others, keep=0.25)


def test_a_stopped_trial_is_ranked_at_its_own_epoch():
    finished, stopped = rewards([trial(0, "finished", 50, 90), trial(1, "stopped", 60)])
    assert stopped.value > finished.value


def test_divergence_gets_the_lowest_reward_and_a_crash_none():
    values = [
        one.value for one in rewards([trial(0, "stopped", 1), trial(1, "diverged"), trial(2, "crashed")])
    ]
    assert values == [0.5, 0]


def test_trials_that_ran_to_their_ends_are_ranked_there():
    longer, shorter = rewards([trial(0, "finished", 50, 60, 90), trial(1, "finished", 70, 80)])
    assert longer.value > shorter.value


def test_a_line_cut_short_by_a_crash_is_dropped(tmp_path):
    Journal(tmp_path).add(trial(0, "stopped", 1))
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"search": {"ta')
    Journal(tmp_path).add(trial(1, "stopped", 2))
    assert Journal(tmp_path).trials(SEARCH) == [trial(0, "stopped", 1), trial(1, "stopped", 2)]
