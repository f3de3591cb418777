import json
from pathlib import Path

import pandas as pd
import pytest

from trisl_jax import pdw


def test_a_scene_from_simulation_to_its_score(trisl):
    trisl("pdw simulate --config=scenes --config.data.emitters=3 --output=scene.csv")
    assert trisl("pdw deinterleave scene.csv --output=sorted.parquet")[0] == 0
    scene, found = pd.read_csv("scene.csv"), pd.read_parquet("sorted.parquet")
    pd.testing.assert_series_equal(found.toa_us, scene.toa_us)
    assert found.given_emitter.equals(scene.emitter)
    assert found.emitter.tolist() == pdw.deinterleave("scene.csv").tolist()
    assert trisl("pdw sweep --data=scene.csv --workdir=score")[0] == 0
    assert pd.read_csv("score/sweep.csv")[["found", "ghosts"]].to_numpy().tolist() == [[1, 0]]


def test_the_sweep_of_scenes_leaves_a_table_and_a_picture(trisl):
    plan = "--config.sweep.emitters=2 --config.sweep.missing=0.5 --config.sweep.scenes=1"
    assert trisl(f"pdw sweep --config=scenes {plan} --workdir=run")[0] == 0
    rows = pd.read_csv("run/sweep.csv")
    assert rows[["emitters", "missing"]].to_numpy().tolist() == [[2, 0.1], [8, 0.5]]
    assert Path("run/accuracy.png").stat().st_size > 1000


def test_a_sorted_table_keeps_its_cells_and_reads_back(trisl):
    rows = [
        f"{10**18 + pri * k},{rf},-1.50,=A1"
        for pri, rf in ((1009, 9), (777, 3))
        for k in range(1, 60)
    ]
    Path("a.csv").write_text("\n".join(["toa_ns,rf_ghz,power,note", *rows]))
    trisl("pdw deinterleave a.csv --output=b.csv")
    assert Path("b.csv").read_text().split()[1] == "1000000000000001009,9,-1.50,'=A1,1"
    records = json.loads(trisl("pdw predict b.csv --format=json")[1])
    assert [record["pri"]["mean"] for record in records] == [0.777, 1.009]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pdw deinterleave a.csv --output=a.csv", "already exists"),
        ("pdw deinterleave a.csv --output=b.npz", ".parquet"),
        ("pdw deinterleave a.csv", "--output"),
        ("pdw sweep --config=scenes --data=a.csv", "no emitter column"),
        ("pdw train --config=scenes --workdir=run", "no model to train"),
        ("pdw simulate --config=scenes --config.data.seconds=1e9 --output=b.csv", "shorter"),
        ("pdw simulate --config=scenes --config.data.columns=doa --output=b.csv", "aoa"),
    ],
)
def test_a_mistake_is_named(trisl, line, message):
    Path("a.csv").write_text("toa\n1\n2\n")
    status, _, error = trisl(line)
    assert (status, message in error) == (1, True)
