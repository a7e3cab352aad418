from decimal import Decimal

import pytest

from toolweir.settings.base import SettingsError
from toolweir.settings.load import load_settings

FILE = """
[providers.main]
base_url = " http://127.0.0.1:8080/v1/ "
[models.codai]
model = "big"
[models.codai.tiers.Light]
model = "small"
[agents]
cost_ceiling_usd = 0.1
[search.searxng]
base_url = "http://127.0.0.1:8888"
"""


@pytest.fixture
def load(tmp_path):
    def load(text=FILE, encoding="utf-8", **environment):
        (tmp_path / "t.toml").write_bytes(text.encode(encoding))
        return load_settings({"TOOLWEIR_CONFIG": str(tmp_path / "t.toml"), **environment})

    return load


def test_a_file_saved_on_windows_reads_the_same(load):
    settings = load()
    assert load(FILE.replace("\n", "\r\n"), "utf-8-sig") == settings
    assert settings.providers["main"].base_url == "http://127.0.0.1:8080/v1"
    assert settings.models["codai"].tiers["light"].model == "small"
    assert settings.agents.cost_ceiling_usd == Decimal("0.1")


def test_variables_override_the_file(load):
    settings = load(
        TOOLWEIR_AGENTS_COST_CEILING_USD="2",
        TOOLWEIR_BILLING__PREPAID="True",
        TOOLWEIR_FETCH_ALLOW="127.0.0.1:1, 127.0.0.1:2",
        TOOLWEIR_SEARCH_SEARXNG_BASE_URL="http://127.0.0.1:9",
        TOOLWEIR_PROVIDERS__MAIN__RETRIES="0",
        TOOLWEIR_MODEL="bigger",
        TOOLWEIR_PORT="tcp://set-by-kubernetes",
    )
    assert (settings.agents.cost_ceiling_usd, settings.billing.prepaid) == (2, True)
    assert settings.fetch.allow == ("127.0.0.1:1", "127.0.0.1:2")
    assert settings.search.searxng.base_url == "http://127.0.0.1:9"
    assert (settings.providers["main"].retries, settings.models["codai"].model) == (0, "bigger")


def test_variables_as_people_write_them(load, caplog):
    settings = load(
        FILE + "[models.Cheap]\nmodel = 'small'",
        TOOLWEIR_MODELS__CHEAP__INPUT_USD_PER_MTOK="$5",
        TOOLWEIR_BILING_PREPAID="true",
        TOOLWEIR_PREPAID="true",
        TOOLWEIR_KEY="codai_x",
    )
    assert settings.models["Cheap"].input_usd_per_mtok == 5
    warned = [message.split()[0] for message in caplog.messages]
    assert warned == ["TOOLWEIR_BILING_PREPAID", "TOOLWEIR_PREPAID"]


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ("[agents]\nfan_out = 2", {}, "agents.fan_out: there is no such setting"),
        ("[agents]\ncost_ceiling_usd = -1", {}, "agents.cost_ceiling_usd"),
        ("[rules]", {}, "rules: Input should be a list"),
        ("[agents", {}, "t.toml"),
        (FILE.replace('"big"', '"big"\nprovider = "mian"'), {}, "'mian' is not defined"),
        ("", {"TOOLWEIR_MODEL": "m"}, "OPENAI_BASE_URL"),
        ("", {"TOOLWEIR_LIMITS_IN_FLIGHT": "lots"}, "limits.in_flight"),
        ("", {"TOOLWEIR_RULES": "[{"}, "TOOLWEIR_RULES"),
        ("", {"TOOLWEIR_CONFIG": "missing.toml"}, "missing.toml"),
    ],
)
def test_a_mistake_names_the_setting(load, text, environment, message):
    with pytest.raises(SettingsError, match=message):
        load(text, **environment)
