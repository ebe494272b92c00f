"""Kinds of observation. Each is a `DataSet`, which predicts its times in an Earth and gives their derivatives."""
