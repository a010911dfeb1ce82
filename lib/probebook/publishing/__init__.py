"""Run the chapters, build the site, and gather the chapters' checks and claims."""
