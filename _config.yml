title: probebook
author: the probebook maintainers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", _build, out, data, lib, tests, benchmarks, README.md]
bibtex_bibfiles: [book/references.bib]

execute:
  # probebook_book.site executes every page, side by side.
  execute_notebooks: "off"
  timeout: 600
  stderr_output: show

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

html:
  home_page_in_navbar: true

launch_buttons:
  binderhub_url: ""

sphinx:
  recursive_update: true
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx-mathjax-offline, probebook_book.site]
  config:
    myst_heading_anchors: 2
    nb_render_markdown_format: myst
    nb_execution_show_tb: true
    nb_merge_streams: true
    bibtex_reference_style: author_year
    add_module_names: false
    autodoc_typehints: none
    napoleon_use_param: false
    napoleon_use_rtype: false
    autodoc_member_order: bysource
    html_theme_options: {navbar_persistent: []}  # the sidebar has its own search
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
