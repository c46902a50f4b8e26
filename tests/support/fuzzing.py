"""Hypothesis strategies that mutate valid input."""

from hypothesis import strategies as st

scalars = st.one_of(st.booleans(), st.integers(), st.floats(), st.text(max_size=12))
edge_case_strings = st.sampled_from(
    ["", "..", "a/b", "\0", "\ud800", "nan", "1e999", "-1", "x" * 5000]
)
json_values = st.recursive(
    st.none() | scalars,
    lambda children: (
        st.lists(children, max_size=9) | st.dictionaries(st.text(max_size=6), children, max_size=3)
    ),
    max_leaves=12,
)


@st.composite
def corrupt_bytes(draw, data):
    """Draw `data` with up to three byte ranges overwritten, deleted or inserted."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 12))] = draw(st.binary(max_size=12))
    return bytes(data)


@st.composite
def mutate_json(draw, value):
    """Draw `value` with one element, at any depth, replaced or deleted."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 4)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value = value.copy()
        if draw(st.integers(0, 9)):
            value[key] = draw(mutate_json(value[key]))
        else:
            del value[key]
        return value
    return draw(edge_case_strings | json_values)
