"""A Griffe extension for the public functions that are bound methods, such as `pfm.clahe`."""

import griffe


class RemoveSelfParameter(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if func.parent.is_module and "self" in func.parameters:
            del func.parameters["self"]
