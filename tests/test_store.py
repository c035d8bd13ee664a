import shutil

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hpcuq import ranges
from hpcuq.store import Sample, SampleSet

some_ranges = st.lists(
    st.builds(lambda a, n: range(a, a + n), st.integers(0, 30), st.integers(1, 9)), max_size=6
)


def numbers(parts):
    return [n for part in parts for n in part]


def fill(samples, parts):
    for part in parts:
        made = [
            Sample({"fields/n": np.array([n])}, None if n % 3 else "why", {"solve": 1.0})
            for n in part
        ]
        samples.write(part.start, made, {})


@given(wanted=some_ranges, present=some_ranges)
def test_subtracting_ranges(wanted, present):
    left = sorted(set(numbers(wanted)) - set(numbers(present)))
    assert numbers(ranges.subtract(wanted, present)) == left


@given(parts=some_ranges)
def test_overlapping_chunks_count_each_sample_once(tmp_path_factory, parts):
    samples = SampleSet(tmp_path_factory.mktemp("set"), "key")
    fill(samples, parts)
    survey, expected = samples.survey([range(3, 25)]), sorted({*numbers(parts)} & {*range(3, 25)})
    assert [
        n for batch in survey.batches(["fields/n"]) for n in batch["fields/n"][:, 0]
    ] == expected
    failures, seconds = survey.accounts()
    assert sorted(failures) == [n for n in expected if n % 3 == 0]
    assert survey.count == len(expected) == round(seconds.get("solve", 0))


@given(place=st.floats(0, 0.9999), cut=st.booleans())
def test_any_changed_byte_is_noticed(tmp_path_factory, place, cut):
    samples = SampleSet(tmp_path_factory.mktemp("set"), "key")
    fill(samples, [range(4)])
    (path,) = samples.folder.iterdir()
    data = bytearray(path.read_bytes())
    data[int(place * len(data))] ^= 1
    path.write_bytes(path.read_bytes()[: int(place * len(data))] if cut else data)
    assert samples.survey([range(4)]).missing == [range(4)]


def test_a_renamed_or_foreign_chunk_is_noticed(tmp_path):
    fill(SampleSet(tmp_path, "key"), [range(4)])
    shutil.copy(tmp_path / "000000000-000000003.h5", tmp_path / "000000004-000000007.h5")
    assert SampleSet(tmp_path, "key").survey([range(8)]).missing == [range(4, 8)]
    assert SampleSet(tmp_path, "other").survey([range(8)]).count == 0
