"""The book: what each chapter owns, and beside it what the chapters share."""
