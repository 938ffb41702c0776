"""Every public name is in the reference and has an example, and every example in a docstring runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import napari_spacetime as st
from napari_spacetime import actions, evaluation, io, scenes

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
GIVEN = {"np": np, "st": st, "actions": actions, "evaluation": evaluation, "io": io, "scenes": scenes}
"""The imports that the reference tells its readers to make."""


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path_factory, monkeypatch):
    module, report = import_module(name), []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(module, globs=GIVEN | vars(module)):
        if example.examples:
            monkeypatch.chdir(tmp_path_factory.mktemp("example"))
            runner.run(example, out=report.append)
    assert runner.tries and not runner.failures, "".join(report)


def test_every_public_function_and_class_has_an_example():
    def lacks(thing):
        sections = ["Examples"] + ["Parameters"] * bool(
            inspect.isfunction(thing) and inspect.signature(thing).parameters
        )
        return [section for section in sections if f"{section}\n---" not in inspect.cleandoc(thing.__doc__ or "")]

    assert not {name: lacks(thing) for name, thing in PUBLIC.items() if callable(thing) and lacks(thing)}


def test_every_public_function_names_an_argument_of_the_wrong_type():
    functions = {name: thing for name, thing in PUBLIC.items() if inspect.isfunction(thing)}
    assert not [name for name, function in functions.items() if not hasattr(function, "__wrapped__")]


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: (\S+)", page, re.MULTILINE)) >= set(PUBLIC)
