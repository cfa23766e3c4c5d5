"""Every public function has Parameters, Returns and an example, and the reference lists every public name."""

import inspect
import re
from importlib import import_module

import pytest

import snippets

MODULES = ["", ".adapters", ".baselines", ".io", ".io.stores", ".metrics", ".plot", ".targets"]
PUBLIC_OBJECTS = {
    f"{module}.{name}"[1:]: member
    for module in MODULES
    for name in import_module(f"matchdown{module}").__all__
    if callable(member := getattr(import_module(f"matchdown{module}"), name))
}
CLASSES = {name: member for name, member in PUBLIC_OBJECTS.items() if inspect.isclass(member)}
# Adapter methods are excluded: they override hooks that their framework calls and documents.
METHODS = {
    method.__qualname__: method
    for name, member in CLASSES.items()
    for attribute, method in inspect.getmembers(member, inspect.isroutine)
    if not attribute.startswith("_")
    and not name.startswith("adapters.")
    and getattr(method, "__module__", "").startswith("matchdown")
    and callable(method)
}
FUNCTIONS = {name: member for name, member in PUBLIC_OBJECTS.items() if name not in CLASSES} | METHODS

FUNCTIONS_WITH_REFERENCES = {
    "": "audit downsample solve",
    "baselines.": "cell_center greedy_rescue majority max_pool nearest_exact strided",
    "metrics.": "adapted_rand_error aji e_measure mma panoptic_quality s_measure seg surface_dice "
    "variation_of_information weighted_f",
    "targets.": "affinity_targets decode_affinities decode_stars star_targets",
}


def parse_sections(member):
    _, *parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(member), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_docstring_has_parameters_returns_and_example(name):
    function = FUNCTIONS[name]
    sections = parse_sections(function)
    assert sections["Returns"].strip()
    assert ">>>" in sections["Examples"]

    # A decorator expands `**options` in the signature, so read the declared parameters from `__code__`.
    code = function.__code__
    parameter_names = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - {"self", "cls"}
    entry_headers = re.findall(r"^(\S.*?)(?: : .*)?$", sections.get("Parameters", ""), re.MULTILINE)
    documented_names = {
        parameter
        for header in entry_headers
        for parameter in header.split(", ")
        if not parameter.startswith("*")
    }
    assert parameter_names <= documented_names <= {*inspect.signature(function).parameters}


@pytest.mark.parametrize("name", PUBLIC_OBJECTS | METHODS)
def test_deferred_annotations_can_be_evaluated(name):
    """A name that is imported only under `TYPE_CHECKING` would make `inspect.signature` raise NameError."""
    inspect.signature((PUBLIC_OBJECTS | METHODS)[name])


def test_downsample_docstring_lists_every_option():
    entry_headers = re.findall(
        r"^\w+$", parse_sections(PUBLIC_OBJECTS["downsample"])["Parameters"], re.MULTILINE
    )
    assert entry_headers == list(inspect.signature(PUBLIC_OBJECTS["downsample"]).parameters)


@pytest.mark.parametrize("name", CLASSES)
def test_class_docstring_has_example(name):
    assert ">>>" in parse_sections(CLASSES[name])["Examples"]


@pytest.mark.parametrize(
    "name", [module + name for module, names in FUNCTIONS_WITH_REFERENCES.items() for name in names.split()]
)
def test_published_method_docstring_has_references(name):
    assert parse_sections(FUNCTIONS[name])["References"].strip()


def test_reference_lists_public_modules_and_top_level_names():
    text = "".join(page.read_text("utf-8") for page in (snippets.ROOT / "docs/reference").glob("*.md"))
    source = snippets.ROOT / "python"
    paths = [path.relative_to(source).with_suffix("").parts for path in source.rglob("*.py")]
    modules = {".".join(parts).removesuffix(".__init__") for parts in paths}
    public_modules = {module for module in modules if "._" not in module} - {"matchdown.cli"}
    assert set(re.findall(r"^::: (\S+)", text, re.MULTILINE)) == public_modules
    assert set(re.findall(r"^ +- (\w+)$", text, re.MULTILINE)) == {
        name for name in PUBLIC_OBJECTS if "." not in name
    }
