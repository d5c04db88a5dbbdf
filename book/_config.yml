title: FaceFuse
author: The FaceFuse authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*"]

execute:
  execute_notebooks: "off" # `facefuse book` has just run them, two at a time.

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath, amsmath]

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    api_page: _ext
    exercise_editors: _ext
    numbering: _ext
    offline_assets: _ext
    searching: _ext
  config:
    math_numfig: false
    # Where the code exercises load Python from: a URL, or a path within the site, such as pyodide/.
    pyodide_url: "" # Empty: Pyodide's own distribution. The instructors' guide shows how to host it.
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    default_role: literal
    add_module_names: false
    autodoc_member_order: bysource
    autodoc_typehints: signature
    python_use_unqualified_type_names: true
    autodoc_preserve_defaults: true
    napoleon_numpy_docstring: false
    napoleon_use_ivar: true
    html_theme_options:
      navbar_persistent: [] # Otherwise the sidebar button does nothing on a phone.
      use_download_button: true
      home_page_in_toc: true
      extra_footer: FaceFuse's text is CC BY 4.0, and its code MIT.
