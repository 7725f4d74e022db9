"""What an editor and a type checker see of the public names."""

import inspect
import typing

import pytest

import basisfit as bf

METHODS = {
    name: method
    for name, method in inspect.getmembers(bf.Fit, inspect.isfunction)
    if not name.startswith("_")
}


def test_each_form_of_fit_declares_the_options_that_it_takes():
    parameters = inspect.signature(bf.fit).parameters.values()
    declared = set()
    for form in typing.get_overloads(bf.fit):
        hints = typing.get_type_hints(form)
        (options,) = typing.get_args(hints.pop("options"))
        declared |= {*hints, *typing.get_type_hints(options)}
    assert declared == {parameter.name for parameter in parameters} | {"return"}


@pytest.mark.parametrize("name", METHODS)
def test_each_method_of_fit_documents_its_parameters_and_has_an_example(name):
    text = inspect.getdoc(METHODS[name])
    described = text.partition("Parameters\n")[2].partition("Examples\n")[0]
    heads = " ".join(line.partition(" :")[0] for line in described.splitlines() if line[:1] != " ")
    parameters = list(inspect.signature(METHODS[name]).parameters)[1:]
    assert set(parameters) <= set(heads.replace(",", " ").split())
    assert f".{name}(" in text.partition("Examples\n")[2]


@pytest.mark.parametrize("name", bf.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(bf, name).__doc__
