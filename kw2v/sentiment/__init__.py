"""Classifying texts. Each of `data`, `inference`, `members` and `training` imports only from those before it.

`network` is the classifier in Keras, which `members` trains and `persistence` exports.
"""
