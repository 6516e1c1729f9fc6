# The scripts share one scope, and run in this order.
page_text = custom_target(
  'page-text',
  input: files(
    'embed.py',
    'page.html',
    'theme.css',
    'layout.css',
    'script/dom.js',
    'script/format.js',
    'script/data.js',
    'script/selection.js',
    'script/search.js',
    'script/tree.js',
    'script/colors.js',
    'script/tooltip.js',
    'script/flame.js',
    'script/table.js',
    'script/timeline.js',
    'script/picker.js',
    'script/app.js',
  ),
  output: 'page_text.c',
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'],
)
exporter_sources += [files('page.c'), page_text]
