import numpy as np

from kcml_framework.extend import Rating


def test_a_difference_in_the_last_bits_is_no_gain():
    merits = np.linspace(0.1, 0.9, 50)
    usual, rounded_up = Rating.of(merits), Rating.of(merits + 1e-15)
    assert rounded_up.value > usual.value
    assert not rounded_up.beats(usual) and not rounded_up.displaces(usual)
    assert Rating.of(merits + 1e-6).beats(usual)
