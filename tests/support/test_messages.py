"""Notes carry the parameters that they name, so that nothing reads their wording."""

import pickle

import pytest

from cases import blobs
from kcml_framework import Note
from kcml_framework.support.messages import Setting, note_of
from kcml_plugins.methods import TripletSVM


def test_a_note_is_its_text_and_keeps_its_fields_inside_another_and_in_a_pickle():
    inner = Note("raise {tol:{:g}} or use {scale:None}", 0.5)
    note = pickle.loads(pickle.dumps(Note("{!r} failed: {}.", "{C}", inner, kind="advice")))
    assert note == "'{C}' failed: raise tol=0.5 or use scale=None."
    assert (note.kind, note.settings) == (
        "advice",
        [Setting("tol", "0.5"), Setting("scale", "None")],
    )
    assert note.spelled(lambda each: each.name.upper()) == "'{C}' failed: raise TOL or use SCALE."


def test_an_error_and_a_warning_of_a_fit_name_their_parameters():
    with pytest.raises(ValueError) as error:
        TripletSVM(n_components=9).fit(*blobs())
    assert note_of(error.value).settings == [Setting("n_components", "9")]
    with pytest.warns(UserWarning) as said:
        TripletSVM(max_iter=1, tol=1e-12).fit(*blobs())
    assert "max_iter" in [each.name for each in note_of(said[0].message).settings]
