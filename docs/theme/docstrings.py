"""A Griffe extension that makes the reference show what `help` shows.

Griffe analyzes the source statically, so the adapters are documented without their frameworks. By default
it would show an unexpanded `**options` and private type aliases, and would parse each line of a Returns
section as a type name.
"""

import inspect
import re
from typing import override

import griffe

CODE_SPAN_PATTERN = re.compile(r"`((?:matchdown\.)?[\w.]+)`")


class DocstringExtension(griffe.Extension):
    @override
    def on_package(self, *, pkg, **_):
        public_objects = dict(iter_exports(pkg))
        # Re-exported functions and inherited methods have several paths, and must be rewritten once.
        objects = {
            resolve_alias(obj): path.rpartition(".")[0]
            for path, exported in public_objects.items()
            for obj in [exported, *exported.all_members.values()]
        }
        for obj, module in objects.items():
            # A dataclass's private fields would show in its signature.
            for name, member in list(obj.members.items()):
                if name.startswith("_") and member.is_attribute:
                    del obj.members[name]
            if obj.is_function and is_cached_property(obj):
                obj.parent.set_member(obj.name, griffe.Attribute(obj.name, docstring=obj.docstring))
            elif obj.docstring:
                if obj.is_function:
                    expand_options(obj)
                    link_names(obj, module, public_objects)
                reformat_sections(obj.docstring)


def resolve_alias(member):
    return member.final_target if member.is_alias else member


def iter_exports(module):
    """Yield each name in the `__all__` of a public module, with its path."""
    for name in map(str, module.exports or []):
        if not module[name].is_module:
            yield f"{module.path}.{name}", resolve_alias(module[name])
    for name, member in module.members.items():
        if not member.is_alias and member.is_module and not name.startswith("_"):
            yield from iter_exports(member)


def is_cached_property(function):
    return any(decorator.callable_path.endswith("cached_property") for decorator in function.decorators)


def expand_options(function):
    """Replace `**options` with the option names and defaults, if a decorator does so at run time."""
    if not any(decorator.callable_path.endswith("_in_signature") for decorator in function.decorators):
        return
    for name, parameter in inspect.signature(griffe.dynamic_import(function.path)).parameters.items():
        if name not in function.parameters:
            kind = griffe.ParameterKind.keyword_only
            function.parameters.add(griffe.Parameter(name, kind=kind, default=repr(parameter.default)))
    del function.parameters["options"]
    function.docstring.parser_options = {**function.docstring.parser_options, "warn_unknown_params": False}


def link_names(function, module, public_objects):
    def format_link(match):
        paths = [match[1], f"{module}.{match[1]}", f"matchdown.{match[1]}"]
        path = next((path for path in paths if path in public_objects), None)
        return f"[{match[0]}][{path}]" if path and match[1] not in function.parameters else match[0]

    function.docstring.value = CODE_SPAN_PATTERN.sub(format_link, function.docstring.value)


def reformat_sections(docstring):
    # Rename the Returns section, because Griffe does not parse the text of an unknown section.
    docstring.value = docstring.value.replace("Returns\n-------\n", "Result\n------\n")
    for index, section in enumerate(docstring.parsed):
        if section.kind is griffe.DocstringSectionKind.parameters:
            section.value = group_parameters(section.value)
        elif section.kind is griffe.DocstringSectionKind.admonition:
            title = section.title.replace("Result", "Returns")
            # Join the first line, which is the type, to its indented description.
            text = section.value.contents.replace("\n    ", ". ", 1)
            docstring.parsed[index] = griffe.DocstringSectionText(f"**{title}:**\n\n{text}")


def group_parameters(parameters):
    """Merge the `parameters` that share a description. Defaults are omitted: the signature shows them."""
    names_by_description = {}
    for parameter in parameters:
        names_by_description.setdefault(parameter.description, []).append(parameter.name)
    return [
        griffe.DocstringParameter(", ".join(group), description=description)
        for description, group in names_by_description.items()
    ]
