import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

import ferry
from ferry.report.encoding import write_video

CLEAN = """episode,time,hip.position,knee.position,action_hip,reward,terminated
0,0.0,0.5,-1.25,0.1,1.5,0
0,0.05,0.6,-1.5,0.2,2.5,0
0,0.1,0.7,-1.75,0.3,3.5,1
1,0.0,1.5,1250.5,0.4,4.5,0
1,0.05,1.6,0.5,0.5,5.5,0
1,0.1,1.7,0.75,0.6,6.5,0
"""
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = HEADER.replace(",", ";") + "\n" + "\n".join(ROWS).replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def read(text, **layout):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8", newline="")
        return ferry.load_dataset(tmp_path / "log.csv", **layout)

    return read


def assert_is_the_clean_log(data):
    np.testing.assert_allclose(data.observations, [[0.5, -1.25], [0.6, -1.5], [0.7, -1.75], [1.5, 1250.5], [1.6, 0.5]])
    np.testing.assert_allclose(data.next_observations[:, 0], [0.6, 0.7, 0.7, 1.6, 1.7])
    np.testing.assert_allclose(data.actions[:, 0], [0.1, 0.2, 0.3, 0.4, 0.5])
    assert data.rewards.tolist() == [1.5, 2.5, 3.5, 4.5, 5.5]
    assert (data.terminated.tolist(), data.truncated.tolist()) == ([0, 0, 1, 0, 0], [0, 0, 0, 0, 1])
    assert (data.spaces.observation_names, data.spaces.action_names) == (("hip.position", "knee.position"), ("hip",))
    assert data.spaces.control_period == 0.05


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1250,5", "1.250,5"),
    "quoted thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "minus signs last": CLEAN.replace("-1.25", "1.25-").replace("-1.5", "1.5-").replace("-1.75", "1.75-"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "titles": "Bench run, Monday\nExported 2027-01-02,,,,,,\n\n" + CLEAN,
    "a title over semicolons": "Lauf 3, Montag\n" + EUROPEAN,
    "blank rows": CLEAN.replace("\n1,0.0,", "\n\n,,,,,,\n  \n1,0.0,") + "\n\n",
    "the header again": CLEAN.replace("\n1,0.0,", f"\n{HEADER}\n1,0.0,"),
    "upper case and spaces": CLEAN.upper().replace(",", ", "),
    "words for flags": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "an index and a remark": "\n".join([f",{HEADER},remark", *(f"{n},{row},fine" for n, row in enumerate(ROWS))]),
    "a row of units": CLEAN.replace("terminated\n", "terminated\n,s,rad,rad,Nm,,\n"),
    "clock times": CLEAN.replace("\n0,0.", "\n0,02/01/2027 14:05:00.").replace("\n1,0.", "\n1,02/01/2027 14:06:00."),
    "episodes side by side": "\n".join([HEADER, *(ROWS[index] for index in (0, 3, 1, 4, 2, 5))]),
    "no action on a last row": CLEAN.replace("0.75,0.6,6.5", "0.75,,"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(load, form):
    assert_is_the_clean_log(load(SAVED[form]))


@given(st.permutations(range(6)), st.sampled_from([",.", ";,", ";.", "\t,", "|."]), st.integers(0, 2**16))
def test_numbered_columns_keep_their_values_in_any_order_and_dialect(tmp_path_factory, order, dialect, seed):
    names = np.array(["obs_1", "obs_2", "obs_3", "obs_0", "act_0", "act_1"])
    values, path = np.random.default_rng(seed).normal(0, 1000, (5, 6)), tmp_path_factory.mktemp("table") / "log.csv"
    rows = [names[order], *([str(value).replace(".", dialect[1]) for value in row[order]] for row in values)]
    path.write_text("\n".join(map(dialect[0].join, rows)))
    data = ferry.load_dataset(path)
    np.testing.assert_array_equal(data.observations, np.float32(values[:-1, [3, 0, 1, 2]]))
    np.testing.assert_array_equal(data.actions, np.float32(values[:-1, 4:]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-12], "Row 7 has 4 cells, and the header 7"),
        (
            "A title\n\n" + CLEAN.replace("0.2,2.5", "0.2,0.2,2.5").replace("\n0,0.0,", "\n\n0,0.0,"),
            "Row 6 has 8 cells",
        ),
        (CLEAN.replace("-1.5", "l.5"), "row 3, 'l.5' under 'knee.position'"),
        (CLEAN.replace("-1.5", "").replace("\n0,0.05", "\n\n0,0.05"), "knee.position is empty or not finite at row 4"),
        (EUROPEAN.replace("-1,5", "-1.5"), "row 3, '-1.5'"),
        ('x,action\n"1,250",1\n"2,500",2\n"3,750",2\n', "decimal comma or a thousands separator"),
        ("\n".join(ROWS), "no header"),
        (CLEAN.replace("action_hip", "torque"), "None of its columns is marked as an action"),
        (CLEAN.replace("knee.position", "HIP.position"), "mean the same"),
        (CLEAN.replace("0,0.05,0.6", "0,0.0,0.6"), "stands still at row 3"),
        ("time,x,action\n0,1,1\n20,2,1\n40,3,1\n", "unknown unit"),
        ("obs_0,obs_2,action\n0,1,1\n1,2,1\n", "1 is missing"),
        ("x,y,z,action\n1,1,2 mm,0\n1,2,3 mm,0\n", "row 2, '2 mm' under 'z'"),
        ("", "no row of numbers"),
    ],
)
def test_a_bad_table_is_refused_with_its_name_the_row_and_the_cause(load, text, message):
    with pytest.raises(ferry.FerryError, match=r"log\.csv") as refusal:
        load(text)
    assert message in str(refusal.value)


def test_no_transition_spans_a_gap_or_a_skipped_value(load):
    text = "t [ms],x,u0\n" + "".join(f"{20 * step},{step},0\n" for step in (0, 1, 2, 5, 6, 7, 8, 9, 10))
    data = load(text.replace("160,8", "160,nan"), skip_non_finite=True)
    assert data.observations[:, 0].tolist() == [0, 1, 5, 6, 9]
    assert (data.next_observations - data.observations == 1).all()
    assert (data.truncated.tolist(), data.spaces.control_period) == ([0, 1, 0, 1, 1], 0.02)


def test_declared_columns_are_taken(load):
    data = load(CLEAN.replace("action_hip", "Torque 1"), actions="torque*", readings="hip*", rename={"torque 1": "hip"})
    assert (data.spaces.observation_names, data.spaces.action_names) == (("hip.position",), ("hip",))


def test_parquet_reads_lists_as_columns_and_names_a_ragged_row(tmp_path):
    columns = {"observation.state": [[0.0, 1], [2, 3], [4, 5]], "action": [[6.0], [7], [8]], "episode_index": [0] * 3}
    parquet.write_table(pa.table(columns | {"next.reward": [1.0, 2, 3], "task": ["push"] * 3}), tmp_path / "a.parquet")
    data = ferry.load_dataset(tmp_path / "a.parquet")
    assert (data.next_observations.tolist(), data.actions.tolist()) == ([[2, 3], [4, 5]], [[6], [7]])
    assert data.rewards.tolist() == [1, 2]
    parquet.write_table(pa.table(columns | {"action": [[6.0], [7], [8, 9]]}), tmp_path / "a.parquet")
    with pytest.raises(ferry.FerryError, match="In row 2, 'action' has 2 numbers"):
        ferry.load_dataset(tmp_path / "a.parquet")


@pytest.mark.parametrize("kind", ["video", "folder"])
def test_frames_beside_a_table_follow_its_rows(load, tmp_path, kind):
    frames = [np.full((32, 48, 3), 40 * row, np.uint8) for row in range(6)]
    if kind == "video":
        write_video(tmp_path / "log.mp4", frames, 20)
    else:
        (tmp_path / "log").mkdir()
        for row, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / f"log/frame{3 * row}.png")
    data = load(CLEAN)
    np.testing.assert_allclose(data.frames[:, 0, 0, 0], [0, 40, 80, 120, 160], atol=3)
    np.testing.assert_allclose(data.next_frames[:, 0, 0, 0], [40, 80, 80, 160, 200], atol=3)
    with pytest.raises(ferry.FerryError, match=r"5 rows, and .* has more frames"):
        load(CLEAN.rsplit("1,0.1,", 1)[0])
