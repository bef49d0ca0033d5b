import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import zoo
from numpy.testing import assert_array_equal

import fastspeech as fs
from fastspeech.io.model_file import read_model, write_model

every_kind = pytest.mark.parametrize("kind", zoo.KINDS)


@every_kind
def test_a_saved_or_pickled_model_gives_the_same_answers(kind, tmp_path):
    model, probe = zoo.trained(kind), zoo.probes()
    expected = zoo.use(model, probe)
    model.save(tmp_path / "first.model")
    loaded = fs.load(tmp_path / "first.model")
    assert type(loaded) is type(model)
    assert_array_equal(zoo.use(loaded, probe), expected)
    assert_array_equal(zoo.use(pickle.loads(pickle.dumps(model)), probe), expected)
    loaded.save(tmp_path / "second.model")
    assert (tmp_path / "second.model").read_bytes() == (tmp_path / "first.model").read_bytes()


@every_kind
def test_a_model_gives_its_answers_on_every_instruction_set(simd, kind):
    model, probe = zoo.trained(kind), zoo.probes()
    zoo.assert_same_answer(zoo.use(pickle.loads(pickle.dumps(model)), probe), zoo.use(model, probe), kind)


@every_kind
def test_format_1_keeps_loading(kind):
    """The files are from `python tests/zoo.py tests/format1`, and are never made again."""
    folder = Path(__file__).parent / "format1"
    with np.load(folder / "answers.npz") as saved:
        zoo.assert_same_answer(zoo.use(fs.load(zoo.path_in(folder, kind)), saved), saved[kind], kind)


def outcome(path, header, arrays):
    """Write a model whose checksum is right, then load and use it. Only our own errors may come of that."""
    write_model(path, header, arrays)
    try:
        answer = zoo.use(fs.load(path), zoo.probes())
    except fs.ModelFileError as error:
        return "refused" if path.name in str(error) else "refused without the file's name"
    except fs.FastspeechError:
        return "refused at use"
    except Exception as error:
        return repr(error)
    return "works" if np.isfinite(answer).all() else "not finite"


@pytest.mark.kernel
@every_kind
def test_arrays_of_the_wrong_shape_or_with_nan_are_refused_at_load(kind, tmp_path):
    path = tmp_path / "odd.model"
    zoo.trained(kind).save(path)
    header, arrays = read_model(path)
    outcomes = {}
    for name, array in arrays.items():
        flaws = {f"short axis {axis}": np.delete(array, 0, axis) for axis in range(array.ndim) if array.shape[axis]}
        flaws["extra axis"] = array[..., None]
        if array.dtype.kind in "fi" and array.size:
            flaws["wild value"] = array.copy()
            flaws["wild value"].flat[-1] = np.nan if array.dtype.kind == "f" else np.iinfo(array.dtype).max
        outcomes |= {
            (name, array.shape, flaw): outcome(path, header, arrays | {name: odd}) for flaw, odd in flaws.items()
        }
    # A few changes, such as one basis fewer, leave a model that is consistent.
    assert {flaw: result for flaw, result in outcomes.items() if result not in ("refused", "works")} == {}
    assert not arrays or "refused" in outcomes.values()


def value_places(node, trail=()):
    if isinstance(node, dict) and "class" in node:
        for part in ("settings", "learned"):
            for name, value in node[part].items():
                yield (*trail, part, name)
                yield from value_places(value, (*trail, part, name))
    elif isinstance(node, list) and node:
        yield from value_places(node[0], (*trail, 0))


@pytest.mark.kernel
@every_kind
def test_odd_values_in_the_header_never_crash(kind, tmp_path):
    path = tmp_path / "odd.model"
    zoo.trained(kind).save(path)
    header, arrays = read_model(path)
    outcomes = {}
    for place in value_places(header):
        for odd in (None, "text", -1, 10**12, []):
            node = changed = copy.deepcopy(header)
            for key in place[:-1]:
                node = node[key]
            node[place[-1]] = odd
            outcomes[".".join(map(str, place)), repr(odd)] = outcome(path, changed, arrays)
    allowed = ("refused", "refused at use", "works")
    assert {flaw: result for flaw, result in outcomes.items() if result not in allowed} == {}
    assert "refused" in outcomes.values()


@pytest.mark.parametrize("name", ["load", "InputError", "os.system", "Estimator"])
def test_a_file_can_name_only_our_own_models(name, tmp_path):
    write_model(tmp_path / "odd.model", {"class": name, "settings": {}, "learned": {}}, {})
    with pytest.raises(fs.ModelFileError, match=r"odd\.model"):
        fs.load(tmp_path / "odd.model")


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(fs.NotFittedError):
        fs.WordRecognizer().save(tmp_path / "empty.model")
    assert list(tmp_path.iterdir()) == []
