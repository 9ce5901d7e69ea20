import pytest
from l1query import plot


def test_an_explanation_has_its_five_panels(index, probes):
    figure = plot.explanation(index, probes[0][7], title="$x$")
    assert [panel.get_title().split()[0] for panel in figure.axes] == [
        "query",
        "reconstruction",
        "error",
        "mask:",
        "ℓ¹",
    ]
    assert figure.axes[4].get_yticklabels()[0].get_text() == "1"
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="one sample"):
        plot.explanation(index, probes[0][:2])


def test_one_label_can_be_explained(index, probes):
    index.remove(range(1, 12))
    figure = plot.explanation(index, probes[0][0])
    assert [label.get_text() for label in figure.axes[4].get_yticklabels()] == ["0"]
    assert figure._repr_png_().startswith(b"\x89PNG")
