"""The options schema, and what entry points derive from it."""

import inspect
import pickle

import pytest

import matchdown as md
from matchdown._options.declaration import Trait
from matchdown._options.schema import OPTION_SPECS, OptionKeywords, Options, get_entry_point_defaults


def test_typed_dict_matches_declarations():
    declared = [(name, spec.annotation) for name, spec in OPTION_SPECS.items()]
    assert list(OptionKeywords.__annotations__.items()) == declared


@pytest.mark.parametrize(
    "function", [md.downsample, md.pyramid, md.solve, md.solve_pyramid, md.audit, md.compare]
)
def test_signature_shows_every_default(function):
    parameters = inspect.signature(function).parameters
    assert Options(**{name: parameters[name].default for name in OPTION_SPECS}) == Options()


def test_unknown_option_is_rejected():
    with pytest.raises(md.errors.OptionTypeError, match="'kapa' is not one of the options") as raised:
        md.downsample([1, 2], 2, kapa=0.5)
    assert raised.value.option == "kapa"


@pytest.mark.parametrize("name", OPTION_SPECS)
def test_parser_error_names_option(name):
    with pytest.raises(md.errors.MatchdownError) as raised:
        Options(**{name: [object()]})
    assert raised.value.option == name


def test_options_hash_and_pickle_by_value():
    options = Options(kappa=0.5, background=[1, 2])
    for equal in (pickle.loads(pickle.dumps(options)), Options(background=(1, 2))._replace(kappa=0.5)):
        assert equal == options != Options()
        assert hash(equal) == hash(options)


def test_traits_select_options():
    options = Options(kappa=0.5, intact=True, channel_axis=0, max_changed=0.1)
    assert options.get_non_defaults(Trait.NEEDS_WHOLE_MAP) == {"channel_axis": 0, "intact": True}
    assert options.with_defaults(Trait.SOLVER_ONLY) == Options(kappa=0.5, channel_axis=0)
    assert OPTION_SPECS.keys() - options.get_values(Trait.RECORDED).keys() == {"axes", "threads"}


def test_entry_point_defaults_override_downsample():
    assert get_entry_point_defaults("stores") == {"preserve": "auto"}
    assert get_entry_point_defaults("adapters") == {"threads": 1}
