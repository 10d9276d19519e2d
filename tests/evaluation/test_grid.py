from napari_flyqma.evaluation.grid import plan_jobs
from napari_flyqma.evaluation.settings import BenchmarkSettings


def test_the_last_window_of_recombination_closes_as_growth_stops():
    # The paper's 2,048 cells take 11 generations, and its recombination lasts 4.
    jobs = plan_jobs(BenchmarkSettings(clone_sizes=8, replicates=1, methods=("field",)))
    assert [job.start for job in jobs] == list(range(8))
