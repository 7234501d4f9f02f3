import json
import re
from typing import get_args

import pytest

from cpc import CpcError
from cpc.scenario.catalogue import builtin_names, builtin_text
from cpc.scenario.loading import load_scenario, to_toml
from cpc.scenario.settings import Scenario, Section
from tests.worlds import ROOT


@pytest.mark.parametrize("name", builtin_names())
def test_a_built_in_survives_being_written_out(name, tmp_path):
    (tmp_path / "copy.toml").write_text(to_toml(load_scenario(name)))
    assert load_scenario(tmp_path / "copy.toml") == load_scenario(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_re_saving_changes_nothing(encoding, tmp_path):
    (tmp_path / "dunning.toml").write_text("# café\n" + builtin_text("dunning"), encoding=encoding, newline="\r\n")
    assert load_scenario(tmp_path / "dunning.toml") == load_scenario("dunning")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"consumers.cuont": 5}, "Did you mean 'count'"),
        ({"background.purchase_rate": -1}, "background.purchase_rate is -1"),
        ({"end": "2013-01-01"}, "is before start"),
        ({"breaches.0.leak_end": "2014-01-02"}, "leak_end .* is before leak_start"),
        ({"consumers.count": 10**12}, "consumers.count"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(CpcError, match=message):
        load_scenario("dunning", overrides)


def test_the_docs_list_every_setting():
    def names(section):
        for name, field in section.model_fields.items():
            yield name
            for inner in (field.annotation, *get_args(field.annotation)):
                if isinstance(inner, type) and issubclass(inner, Section):
                    yield from names(inner)

    documented = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (ROOT / "docs/settings.md").read_text()))))
    assert set(names(Scenario)) <= documented


def test_the_docs_give_the_real_defaults():
    checked = 0
    for section, text in re.findall(r"## `\[+(\w+)]+`(.*?)(?=\n##|$)", (ROOT / "docs/settings.md").read_text(), re.S):
        annotation = Scenario.model_fields[section].annotation
        fields = (get_args(annotation) or [annotation])[0].model_fields
        for keys, defaults in re.findall(r"^\| (`.*?`) \| (.*?) \|", text, re.M):
            for key, default in zip(re.findall(r"\w+", keys), defaults.split(", "), strict=False):
                if key in fields and re.fullmatch(r"[\d.]+|true|false", default):
                    assert fields[key].default == json.loads(default), f"{section}.{key}"
                    checked += 1
    assert checked > 70  # so that a change of layout cannot leave nothing to check


def test_a_falling_delay_curve_is_refused():
    with pytest.raises(CpcError, match="quantiles can't fall"):
        load_scenario("dunning", {"issuer.report_delay_curve": [9, 1]})
