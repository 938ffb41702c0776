"""Every public name is in the reference and has an example, and every example in a docstring runs."""

import doctest
import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import yaml
from napari.components import ViewerModel

import napari_spacetime as st
from napari_spacetime import actions, evaluation, io, scenes

ROOT = Path(__file__).parents[2]
PACKAGE = Path(st.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (st, actions, evaluation, io, scenes)
    for name in module.__all__
    if module is st or name not in st.__all__
}
GIVEN = {
    "np": np,
    "st": st,
    "actions": actions,
    "evaluation": evaluation,
    "io": io,
    "scenes": scenes,
    "ViewerModel": ViewerModel,
}
"""The imports that the reference tells its readers to make."""
SHARED = "The examples of its members go on from this one."
"""The sentence by which a class has its own example run before each of theirs."""


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path_factory, monkeypatch):
    module, report = import_module(name), []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    found = {example.name: example for example in doctest.DocTestFinder().find(module, globs=GIVEN | vars(module))}
    for example in found.values():
        if example.examples:
            owner = found.get(example.name.rpartition(".")[0])
            shared = st.Annotation.__doc__ if example.name in OF_ANNOTATION else owner.docstring if owner else ""
            if SHARED in shared:
                example.examples[:0] = doctest.DocTestParser().get_examples(shared)
            monkeypatch.chdir(tmp_path_factory.mktemp("example"))
            runner.run(example, out=report.append)
    assert runner.tries and not runner.failures, "".join(report)


def shown_members():
    """The methods and properties of public classes, but for those that mkdocs.yml leaves out of the reference."""
    config = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    filters = config["plugins"][1]["mkdocstrings"]["handlers"]["python"]["options"]["filters"]
    for owner, cls in PUBLIC.items():
        for name, member in inspect.getmembers_static(cls) if inspect.isclass(cls) else ():
            function = next(
                (getattr(member, key) for key in ("fget", "func", "__func__") if hasattr(member, key)), member
            )
            is_ours = inspect.isfunction(function) and function.__module__.startswith(st.__name__)
            if is_ours and not any(re.search(rule.removeprefix("!"), name) for rule in filters):
                yield f"{owner}.{name}", function, isinstance(member, property | cached_property)


OF_ANNOTATION = {f"{one.__module__}.{one.__qualname__}" for name, one, _ in shown_members() if ".Annotation." in name}
"""Its members are written in its base class, or as functions of other modules."""


def missing_sections(thing, is_property=False, is_member=False):
    wanted = ["Examples"]
    if inspect.isfunction(thing) and not is_property:
        signature = inspect.signature(thing)
        wanted += ["Parameters"] * (len(signature.parameters) > is_member)
        wanted += ["Returns"] * (signature.return_annotation is not None)
    return [section for section in wanted if f"{section}\n---" not in inspect.cleandoc(thing.__doc__ or "")]


def test_all_that_the_reference_shows_has_parameters_returns_and_an_example():
    missing = {name: missing_sections(thing) for name, thing in PUBLIC.items() if callable(thing)}
    missing |= {name: missing_sections(*member, is_member=True) for name, *member in shown_members()}
    assert {"napari_spacetime.Annotation.empty", "napari_spacetime.Grouping.labels"} < missing.keys()
    assert not {name: sections for name, sections in missing.items() if sections}


def test_every_public_function_names_an_argument_of_the_wrong_type():
    functions = {name: thing for name, thing in PUBLIC.items() if inspect.isfunction(thing)}
    assert not [name for name, function in functions.items() if not hasattr(function, "__wrapped__")]


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: (\S+)", page, re.MULTILINE)) >= set(PUBLIC)
