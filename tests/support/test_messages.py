"""A message names its parameters so that a command can spell them as flags."""

import pickle

import pytest

from cases import blobs
from kcml_framework import Note
from kcml_framework.support.messages import Setting
from kcml_plugins.methods import TripletSVM


def test_a_note_is_its_text_and_keeps_its_fields_inside_another_and_in_a_pickle():
    inner = Note("raise {tol:{:g}} or use {scale:None}", 0.5)
    note = pickle.loads(pickle.dumps(Note("{!r} failed: {}.", "{C}", inner, kind="advice")))
    assert note == "'{C}' failed: raise `tol=0.5` or use `scale=None`."
    assert note.kind == "advice"
    assert note.settings == [Setting("tol", "0.5"), Setting("scale", "None")]
    assert note.spelled(lambda each: each.name.upper()) == "'{C}' failed: raise TOL or use SCALE."


def test_an_error_and_a_warning_of_a_fit_name_their_parameters():
    with pytest.raises(ValueError, match="`n_components=9`"):
        TripletSVM(n_components=9).fit(*blobs())
    with pytest.warns(UserWarning, match="`max_iter`"):
        TripletSVM(max_iter=1, tol=1e-12).fit(*blobs())
