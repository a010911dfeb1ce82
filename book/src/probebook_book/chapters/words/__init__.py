"""The words chapter: control tasks, code length and conditional probing on a treebank."""
