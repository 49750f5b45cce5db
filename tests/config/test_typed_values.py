"""Switches and numbers as people type them, and configs that other libraries hold."""

import pytest
from omegaconf import OmegaConf
from one_state import OneState

import vfa_jax as vfa
from vfa_jax.config.reading import parse_yaml, read_config


def by_default(windy=False):
    return OneState(scale=3.0 if windy else 1.0)


def by_annotation(windy: bool):
    return by_default(windy)


def unknown(windy=None):
    return by_default(windy)


@pytest.mark.parametrize("factory", [by_default, by_annotation])
@pytest.mark.parametrize(("word", "scale"), [("no", 1), ("Off", 1), ("False", 1), ("yes", 3)])
def test_a_word_for_a_switch_means_what_it_says(factory, word, scale):
    assert vfa.make_task(factory, windy=word).env.scale == scale


@pytest.mark.parametrize("value", ["no", "off", "None", ["no"], {"strong": "off"}])
def test_such_a_word_is_refused_where_it_may_not_be_a_switch(value):
    with pytest.raises(vfa.ConfigError, match=r"windy.*counts as true"):
        vfa.make_task(unknown, windy=value)


@pytest.mark.parametrize(
    "line",
    [
        *("seeds: [1,000]", "x: [5, 10,500]", "x: [1, 000]", "x: [0,5, 0,9]", "x: [10,500]"),
        *("x: {steps: 1,000}", "steps: 50.000"),
    ],
)
def test_a_number_that_yaml_would_misread_is_refused_with_its_line(line):
    with pytest.raises(vfa.ConfigError, match=r"c, line 2: .* may be"):
        parse_yaml(f"env: baird\n{line}".encode(), "c")


@pytest.mark.parametrize("values", ["[1,2,3]", "[64,128]", "[128,128]", "[0.1,0.5]", "[0,0.5,1]"])
def test_a_list_without_spaces_is_a_list(values):
    assert parse_yaml(values, "x") == parse_yaml(values.replace(",", ", "), "x")


def test_a_count_with_commas_is_refused():
    with pytest.raises(vfa.ConfigError, match="steps: 1,000 is no number"):
        vfa.sweep({"env": "baird", "agent": "td"}, overrides=["steps=1,000"])


def test_hydras_configs_are_read_with_their_interpolations():
    config = OmegaConf.create({"steps": 5, "points": "${steps}", "sweep": {"agent.n": [1, 2]}})
    OmegaConf.set_struct(config, True)
    assert read_config(config) == {"steps": 5, "points": 5, "sweep": {"agent.n": [1, 2]}}


@pytest.mark.parametrize(("value", "cause"), [("???", "no value yet"), ("${nope}", "nope")])
def test_a_value_that_hydra_lacks_is_named(value, cause):
    with pytest.raises(vfa.ConfigError, match=f"steps: .*{cause}"):
        vfa.sweep(OmegaConf.create({"env": "baird", "agent": "td", "steps": value}))
