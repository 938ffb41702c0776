"""A Griffe extension: show a function that a class takes as a method, as `Annotation` does its tools, as one."""

import copy

import griffe


class Methods(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        owner = pkg["annotation.result.Annotation"]
        for name, member in list(owner.members.items()):
            if member.is_attribute and isinstance(member.value, griffe.ExprAttribute):
                method = copy.copy(pkg.modules_collection[member.value.canonical_path])
                method.parameters = griffe.Parameters(*list(method.parameters)[1:])
                owner.set_member(name, method)
