import pytest

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.standalone.hardware import hardware_for
from sweeper.standalone.lone_jobs import completed, lone_jobs
from sweeper.workload.loading import read_workload
from sweeper.workload.observer import Observer


def workload_in(folder, program="{python}", items="*.png"):
    (folder / "real").mkdir()
    (folder / "real/a.png").touch()
    (folder / "link").symlink_to("real")
    (folder / "sweep.yaml").write_text(
        f'command: ["{program}", -V, "{{data_dir}}", "{{epochs}}"]\n'
        f'data: link\ndata_items: "{items}"\n'
    )
    return read_workload(SweepRequest(task=str(folder / "sweep.yaml")), Observer())


def test_a_command_gets_its_data_as_it_was_named_and_no_index(tmp_path):
    workload, hardware = workload_in(tmp_path), hardware_for(1, 0, None, Observer())
    with lone_jobs(workload.runner, workload.config, hardware, workload.limits, Observer()) as jobs:
        assert (jobs.job.run.data_dir, jobs.job.data_index) == (tmp_path / "link", None)


def test_a_missing_program_is_refused_before_the_data_is_listed(tmp_path):
    workload = workload_in(tmp_path, "no-such-trainer", items="*.wav")
    with pytest.raises(BadInputError, match="there is no program"):
        completed(workload.runner, workload.config, hardware_for(1, 0, 1, Observer()), Observer())
    with pytest.raises(BadInputError, match="matches nothing"):
        workload.runner.manifest()
