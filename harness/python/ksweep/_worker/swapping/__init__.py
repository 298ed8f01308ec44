"""--swap: a model, with some of its modules and operators replaced."""
