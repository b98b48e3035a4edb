import pytest
from support import QUICK_TASK, python, write_task

from ferry import FerryError
from ferry.domains.domain import Domain, Recipe
from ferry.pipeline.catalogue import built_in_tasks
from ferry.pipeline.task import load_task


@pytest.mark.parametrize("name", built_in_tasks())
def test_every_built_in_task_is_listed_and_builds(name, ferry):
    task = load_task(name)
    target = task.settings.target
    assert Domain(Recipe(target, task.path.parent, target.shift)).episode_steps > 0
    assert target.steps <= 30_000
    assert name in ferry("tasks")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("action_rotation", "action_rotaton", "target.shift: Unknown key.*Did you mean 'action_rotation'.*armature"),
        ("[collect]", "[colect]", "Choose from: collect, description, evaluate, source, target, translate"),
        ("hardware = false", "", "Add hardware = false"),
        ("steps = 1000", "steps = -1", "target.steps: .*greater than or equal to 0; got -1"),
        ("steps = 1000", "steps = 1000\nSteps = 500", "given twice"),
        ("= 120", "= nan", "finite number"),
        ("steps = 1000", "steps = 1,000", "not valid TOML.*line 10"),
        ('[source]\nenv = "toys:Point"', "[source]", "source: env is missing"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, old, new, message):
    with pytest.raises(FerryError, match=message):
        load_task(str(write_task(tmp_path, (old, new))))


def test_a_file_as_windows_saves_it_and_people_type_it_reads_the_same(tmp_path):
    typed = (
        QUICK_TASK.replace("[target]", "[Target]").replace("[target.", "[Target.").replace("action_rot", "Action-Rot")
    )
    (tmp_path / "typed.toml").write_text(typed, encoding="utf-8-sig", newline="\r\n")
    assert load_task(str(tmp_path / "typed.toml")).settings == load_task(str(write_task(tmp_path))).settings


def test_an_unknown_task_lists_the_known_ones(ferry):
    assert "Did you mean 'sawyer-push'? Choose from: ant-five-legs, bit-flip" in ferry("run", "sawyer-psh", fails=True)
    assert "no task file at missing.toml" in ferry("run", "missing.toml", fails=True)


def test_listing_tasks_loads_no_heavy_library():
    code = "import sys, ferry.cli; ferry.cli.main(['tasks']); print({'torch', 'mujoco', 'numpy'} & set(sys.modules))"
    assert python(code).endswith("set()\n")
