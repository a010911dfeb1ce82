"""The style of every figure, in an audit's report and in the book."""
