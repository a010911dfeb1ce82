import jinja2
import pytest

from probebook import paired_test
from probebook.metrics.intervals import Estimate
from probebook_book.reporting.templates import listing, render

TEMPLATE = """
    The probe
    {% if ruling(gain) == "better" %}
    **beats** the baseline,
    {% else %}
    is not shown to beat the baseline,
    {% endif %}
    by {{ gain | points(1) }} points.
    {% if false %}
    Never.
    {% endif %}

    {% for layer in layers %}
    - Layer {{ layer }},
      on two lines.
    {% endfor %}
    """


def test_a_template_reads_as_markdown_whichever_branch_is_taken():
    won, open_ = (Estimate(0.02, low, 0.03) for low in (0.01, -0.01))
    assert render(TEMPLATE, {"gain": won, "layers": [0, 1]}) == [
        "The probe **beats** the baseline, by +2.0 [+1.0, +3.0] points.",
        "- Layer 0, on two lines.\n- Layer 1, on two lines.",
    ]
    assert render(TEMPLATE, {"gain": open_, "layers": []}) == [
        "The probe is not shown to beat the baseline, by +2.0 [-1.0, +3.0] points."
    ]


def test_the_filters():
    values = {"test": paired_test([1] * 20, [0] * 20), "share": 0.8674, "p": 0.0456}
    template = "{{ share | percent }}; {{ test | number }}; {{ p | p_value }}; {{ 0 | p_value }}"
    assert render(template, values) == ["86.7%; 1.00 [0.68, 1.00]; p = 0.046; p < 0.001"]
    assert [listing(range(n), "layer") for n in (0, 1, 3)] == [
        "no layer",
        "layer 0",
        "layers 0, 1 and 2",
    ]


def test_a_value_is_never_a_template_and_a_missing_one_is_an_error():
    assert render("{{ name }}", {"name": "{{ 1 + 1 }}"}) == ["{{ 1 + 1 }}"]
    with pytest.raises(jinja2.UndefinedError):
        render("{{ name }}", {})


def test_only_an_unbroken_run_of_numbers_is_shortened():
    template = "{{ a | span('layer') }}; {{ b | span('layer') }}; {{ [] | span('layer') }}"
    (said,) = render(template, {"a": range(1, 7), "b": [1, 2, 3, 5]})
    assert said == "layers 1 to 6; layers 1, 2, 3 and 5; no layer"
