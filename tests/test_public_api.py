"""The signature, docstring and examples of every public callable."""

import annotationlib
import doctest
import inspect
import re
import typing

import keras
import pytest

import kw2v
from kw2v.settings import AUTO, FIELDS


def is_defined_in_kw2v(value):
    return getattr(value, "__module__", "").startswith("kw2v.")


def list_methods(cls):
    """Return the public methods that kw2v defines. Keras documents a layer's, and scikit-learn its `set_*_request`."""
    layer_methods = dir(keras.Layer) if issubclass(cls, keras.Layer) else ()
    return {
        f"{cls.__name__}.{name}": member
        for name, member in inspect.getmembers(cls, lambda value: inspect.isfunction(value) or inspect.ismethod(value))
        if is_defined_in_kw2v(member) and name not in layer_methods and not re.fullmatch(r"_.*|set_\w+_request", name)
    }


def list_public_callables():
    """Return the names of `kw2v.__all__`, their methods, and the methods of the classes that those return."""
    callables = {name: getattr(kw2v, name) for name in kw2v.__all__}
    for cls in filter(inspect.isclass, list(callables.values())):
        callables |= list_methods(cls)
    for function in filter(inspect.isroutine, list(callables.values())):
        annotation = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).return_annotation
        for cls in (annotation, *typing.get_args(annotation)):
            if inspect.isclass(cls) and is_defined_in_kw2v(cls):
                callables |= list_methods(cls)
    return callables


def read_section(docstring, title):
    return "".join(re.findall(rf"^{title}:\n((?:    .*\n?|\n)*)", docstring, re.MULTILINE))


def find_docstring_faults(value):
    docstring = inspect.cleandoc(value.__doc__ or "")
    try:
        signature = inspect.signature(value)
    except NameError as error:
        return [f"inspect.signature fails: {error}"]
    documented_names = re.findall(r"^    \**(\w+):", read_section(docstring, "Args"), re.MULTILINE)
    faults = [f"Args lacks {name}" for name in signature.parameters if name not in ("self", *documented_names)]
    has_result = not inspect.isclass(value) and signature.return_annotation is not None
    if has_result and not read_section(docstring, "(?:Returns|Yields)"):
        faults.append("no Returns")
    if not docstring or "{settings}" in docstring:
        faults.append("no literal docstring")
    return faults


def test_each_public_callable_has_a_signature_and_documents_its_arguments_and_result():
    faults = {
        name: find_docstring_faults(value)
        for name, value in list_public_callables().items()
        if not name.endswith("Error")
    }
    assert len(faults) > 80
    assert {name: messages for name, messages in faults.items() if messages} == {}


def test_the_docstring_of_word2vec_gives_each_default():
    arguments = " ".join(read_section(inspect.getdoc(kw2v.Word2Vec), "Args").split())
    for name, field in FIELDS.items():
        stated_default = re.search(rf"\b{name}: .*?(Automatic|Defaults to \"?([\w.]*\w))", arguments)
        assert (stated_default[2] or str(AUTO)) == str(field.default), name


@pytest.mark.parametrize("name", kw2v.__all__)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(getattr(kw2v, name), extraglobs={"kw2v": kw2v}):
        assert runner.run(example).failed == 0
